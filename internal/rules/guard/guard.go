// Package guard builds the admission policy that stops people short of losing an instance without this plugin.
package guard

import (
	"fmt"
	"strconv"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/api"
)

// movingKey is what clusterctl move puts on an object before it deletes it and removes its finalizers.
const movingKey = "clusterctl.cluster.x-k8s.io/delete-for-move"

// Policy guards one API's Machines, and the InfraMachines of these API groups.
func Policy(traits api.Traits, infraGroups []string) *admissionv1.ValidatingAdmissionPolicy {
	policy := &admissionv1.ValidatingAdmissionPolicy{TypeMeta: kind("ValidatingAdmissionPolicy"), ObjectMeta: meta(traits)}
	policy.Spec = admissionv1.ValidatingAdmissionPolicySpec{
		FailurePolicy:    new(admissionv1.Fail),
		MatchConstraints: &admissionv1.MatchResources{ResourceRules: resourceRules(traits, infraGroups)},
		MatchConditions:  matchConditions,
		Variables:        variables(traits),
	}
	for _, d := range denials(traits, len(infraGroups) > 0) {
		policy.Spec.Validations = append(policy.Spec.Validations, d.validation(traits))
	}
	return policy
}

// Binding puts an API's Policy in force.
func Binding(traits api.Traits) *admissionv1.ValidatingAdmissionPolicyBinding {
	binding := &admissionv1.ValidatingAdmissionPolicyBinding{TypeMeta: kind("ValidatingAdmissionPolicyBinding"), ObjectMeta: meta(traits)}
	binding.Spec.PolicyName = binding.Name
	binding.Spec.ValidationActions = []admissionv1.ValidationAction{admissionv1.Deny}
	return binding
}

func kind(name string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: admissionv1.SchemeGroupVersion.String(), Kind: name}
}

func meta(traits api.Traits) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: "guard." + traits.Group, Labels: map[string]string{"app.kubernetes.io/name": "kubectl-machine"}}
}

func resourceRules(traits api.Traits, infraGroups []string) []admissionv1.NamedRuleWithOperations {
	rule := func(groups []string, resource string, operations ...admissionv1.OperationType) admissionv1.NamedRuleWithOperations {
		resources := admissionv1.Rule{APIGroups: groups, APIVersions: []string{"*"}, Resources: []string{resource}}
		return admissionv1.NamedRuleWithOperations{RuleWithOperations: admissionv1.RuleWithOperations{Operations: operations, Rule: resources}}
	}
	rules := []admissionv1.NamedRuleWithOperations{rule([]string{traits.Group}, "machines", admissionv1.Update, admissionv1.Delete)}
	if len(infraGroups) > 0 { // any resource, so that a provider which is installed later is guarded too
		rules = append(rules, rule(infraGroups, "*", admissionv1.Update, admissionv1.Delete))
	}
	return rules
}

// matchConditions come before all else, so that no fault in a denial can hold up a controller.
var matchConditions = []admissionv1.MatchCondition{
	{Name: "of-a-machine", Expression: `request.kind.kind.endsWith("Machine")`},
	{Name: "not-a-service-account", Expression: `!request.userInfo.username.startsWith("system:serviceaccount:")`},
	{Name: "not-kubernetes", Expression: `!(request.userInfo.username in ["system:kube-controller-manager", "system:apiserver"])`},
}

func variables(traits api.Traits) []admissionv1.Variable {
	// The namespace may name one object, since OpenShift's webhook lets nobody annotate a Machine that it finds invalid.
	annotation := func(object string) string {
		return fmt.Sprintf(`%s.metadata.?annotations[?%q].orValue("")`, object, record.UnguardedKey)
	}
	lifted := fmt.Sprintf(`%q in oldObject.metadata.?annotations.orValue({}) || %s == "true" || object != null && %s == "true" || `+
		`namespaceObject != null && %s == oldObject.metadata.name`,
		movingKey, annotation("oldObject"), annotation("object"), annotation("namespaceObject"))
	// The plugin cannot annotate either. It patches under its own name, and deletes only the very version that it has checked.
	byPlugin := fmt.Sprintf(`request.options.?fieldManager.orValue("") == %q || `+
		`request.options.?preconditions.?uid.hasValue() && request.options.?preconditions.?resourceVersion.hasValue()`, record.FieldManager)
	return []admissionv1.Variable{
		{Name: "lifted", Expression: lifted},
		{Name: "byPlugin", Expression: byPlugin},
		{Name: "isMachine", Expression: fmt.Sprintf(`request.kind.group == %q`, traits.Group)},
		{Name: "deletes", Expression: `request.operation == "DELETE" && !has(oldObject.metadata.deletionTimestamp)`},
		{Name: "labels", Expression: `oldObject.metadata.?labels.orValue({})`},
		{Name: "finalizers", Expression: `oldObject.metadata.?finalizers.orValue([])`},
		{Name: "removed", Expression: `object == null ? [] : variables.finalizers.filter(f, !(f in object.metadata.?finalizers.orValue([])))`},
		{Name: "owners", Expression: `oldObject.metadata.?ownerReferences.orValue([])`},
		{Name: "name", Expression: `string(oldObject.metadata.name)`},
		{Name: "machine", Expression: machineName},
		{Name: "instance", Expression: instanceID},
		{Name: "home", Expression: `string(oldObject.metadata.namespace)`},
	}
}

// denial is one thing that people may not do. when is CEL; so is whatever says has between braces.
type denial struct{ when, says string }

func (d denial) validation(traits api.Traits) admissionv1.Validation {
	target := fmt.Sprintf(`"-n " + variables.home + " " + request.resource.resource + "." + request.resource.group + "/" + variables.name + `+
		`" %s=true"`, record.UnguardedKey)
	if traits.LabelPrefix != "" {
		target = fmt.Sprintf(`%s ? %s : "namespace " + variables.home + " %s=" + variables.name`, hasProviderSpec, target, record.UnguardedKey)
	}
	wayOut := fmt.Sprintf(". If you must go on without the plugin: %s annotate --overwrite {%s}", traits.CLI, target)
	return admissionv1.Validation{
		Expression:        fmt.Sprintf("variables.byPlugin || variables.lifted || !(%s)", d.when),
		MessageExpression: interpolate(d.says + wayOut),
		Reason:            new(metav1.StatusReasonForbidden),
	}
}

// interpolate turns "a {b} c" into the expression "a " + (b) + " c".
func interpolate(message string) string {
	var terms []string
	for message != "" {
		words, rest, more := strings.Cut(message, "{")
		terms = append(terms, strconv.Quote(words))
		var expression string
		if expression, message, _ = strings.Cut(rest, "}"); more {
			terms = append(terms, "("+expression+")")
		}
	}
	return strings.Join(terms, " + ")
}

// list spells words as a CEL list.
func list(words []string) string {
	var quoted []string
	for _, word := range words {
		quoted = append(quoted, strconv.Quote(word))
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}
