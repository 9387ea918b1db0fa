package e2e

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/rest"
	"k8s.io/component-helpers/auth/rbac/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-machine/kubectl-machine/test/sandbox"
	"github.com/kubectl-machine/kubectl-machine/test/standin"
)

// documentedRoles returns the doctor's ClusterRole and Role, and then what delete adds.
func documentedRoles(t *testing.T, file string) []rbacv1.Role {
	data, err := os.ReadFile(filepath.Join(sandbox.Root(), "docs", file))
	sandbox.Must(t, err)
	var roles []rbacv1.Role
	for document := range strings.SplitSeq(string(data), "\n---\n") {
		var role rbacv1.Role
		sandbox.Must(t, yaml.UnmarshalStrict([]byte(document), &role))
		roles = append(roles, role)
	}
	return roles
}

// as returns the computer of a new user who has exactly these roles, less one right: RESOURCE, or VERB RESOURCE.
func as(c sandbox.Cluster, user string, roles []rbacv1.Role, without string) *sandbox.Shell {
	config := rest.CopyConfig(c.Config)
	config.Impersonate.UserName = user
	shell := sandbox.NewShell(c.T, sandbox.WriteKubeconfig(c.T, config))
	for _, role := range roles {
		var rules []rbacv1.PolicyRule
		for _, rule := range role.Rules {
			for _, one := range validation.BreakdownRule(rule) {
				if without != one.Resources[0] && without != one.Verbs[0]+" "+one.Resources[0] {
					rules = append(rules, one)
				}
			}
		}
		meta, subjects := sandbox.Meta(role.Namespace, user+"-"+role.Name), []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: user}}
		bound := rbacv1.RoleRef{Kind: role.Kind, Name: meta.Name}
		objects := []client.Object{&rbacv1.Role{ObjectMeta: meta, Rules: rules}, &rbacv1.RoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: bound}}
		if role.Namespace == "" {
			objects = []client.Object{&rbacv1.ClusterRole{ObjectMeta: meta, Rules: rules}, &rbacv1.ClusterRoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: bound}}
		}
		c.Create(objects...)
		for _, object := range objects { // the next test on this plane may use the name
			c.T.Cleanup(func() { sandbox.Must(c.T, c.Client.Delete(context.Background(), object)) })
		}
		awaitRight(c, user, role.Namespace, rules[0])
	}
	return shell
}

func awaitRight(c sandbox.Cluster, user, namespace string, rule rbacv1.PolicyRule) {
	sandbox.Eventually(c.T, "the role is in force", func() bool {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User: user, ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: namespace, Verb: rule.Verbs[0], Group: rule.APIGroups[0], Resource: rule.Resources[0],
				Name: strings.Join(rule.ResourceNames, "")},
		}}
		c.Create(review)
		return review.Status.Allowed
	})
}

func (r report) knowsAll(t *testing.T) {
	t.Helper()
	for _, f := range r.Findings {
		expect(t, f.Severity != "unknown", "the documented roles must suffice: %+v", f)
	}
}

func runsWithAllRights(t *testing.T, shell *sandbox.Shell, args []string) {
	t.Helper()
	decode[report](t, shell.Plugin(asJSON(args...)...).Exits(0).Never("could not", "only")).knowsAll(t)
}

func TestDocumentedRolesSuffice(t *testing.T) {
	w := newWorld(t, "plain", "stuck")
	w.AddSet("workers", "a", "b")
	w.Deploy("web", 1, sandbox.NodeOf("plain"))
	w.Annotate("stuck", standin.DeleteError, "access denied")
	roles := documentedRoles(t, "rbac-openshift.yaml")
	doctor, admin := as(w.Cluster, "doctor", roles[:2], ""), as(w.Cluster, "on-call", roles, "")
	doctor.Plugin("doctor", "--fail-on", "unknown").Exits(0)
	decode[report](t, doctor.Plugin(asJSON("doctor", "plain", w.Masters[0])...).Exits(2)).knowsAll(t)
	doctor.Plugin("delete", "plain", "--yes").Exits(1).Says("you lack the right to delete machines.machine.openshift.io")
	w.ManageControlPlane()
	for _, args := range [][]string{
		{"delete", "plain", "--yes"},
		{"replace", "a", "--yes"},
		scaleDown("b"),
		append(force("stuck"), "--force-after", "3s"),
		{"delete", w.Masters[0], "--yes"},
		{"orphans", "list"},
	} {
		runsWithAllRights(t, admin, args)
	}
}

func TestEachMissingRightIsNamed(t *testing.T) {
	w := newWorld(t, "a", "silent")
	w.Deploy("web", 1, sandbox.NodeOf("a"))
	pinned := sandbox.NewDeployment(sandbox.AppNamespace, "db", 1)
	pinned.Spec.Template.Spec.NodeName = sandbox.NodeOf("a")
	w.Create(&appsv1.StatefulSet{ObjectMeta: pinned.ObjectMeta, Spec: appsv1.StatefulSetSpec{Selector: pinned.Spec.Selector, Template: pinned.Spec.Template}})
	serveEvictionWebhook(w.Cluster, w.Pods(client.InNamespace(sandbox.AppNamespace))[0])
	w.Annotate("silent", standin.DeleteError, "the object has been modified") // an error that explains nothing
	w.Delete(sandbox.Machine("silent"))
	diagnosis(t, w.Shell, "deletion-stuck", "has yet to confirm")

	roles := documentedRoles(t, "rbac-openshift.yaml")[:2]
	concerned := map[string]string{
		"nodes": "etcd-quorum", "pods": "pdb-blocks-drain", "persistentvolumes": "local-volume", "replicasets": "last-replica", "statefulsets": "last-replica",
		"poddisruptionbudgets": "pdb-blocks-drain", "infrastructures": "foreign-cluster", "clusterversions": "foreign-cluster", "etcds": "etcd-quorum",
		"machinesets": "operation-abandoned", "machinehealthchecks": "mhc-strategy", "controlplanemachinesets": "control-plane-replacement",
		"events": "deletion-stuck", "pods/log": "deletion-stuck", "configmaps": "open-orphan", "leases": "controller-down", "resourcequotas": "no-room",
		"validatingwebhookconfigurations": "eviction-webhook", "mutatingwebhookconfigurations": "eviction-webhook", "namespaces": "eviction-webhook",
	}
	for _, rule := range slices.Concat(roles[0].Rules, roles[1].Rules) {
		for _, resource := range rule.Resources {
			if len(rule.ResourceNames) > 0 { // the voters matter only while etcd has a member to spare
				continue
			}
			shell := as(w.Cluster, "no-"+strings.ReplaceAll(resource, "/", "-"), roles, resource)
			right := "you lack the right to " + rule.Verbs[0] + " " + resource
			switch resource {
			case "deployments", "baremetalhosts", "virtualmachineinstances", "certificatesigningrequests", "machineconfigurations", "credentialsrequests",
				"csinodes", "jobs", "clusterresourcequotas", "machineconfigpools", "machineconfignodes": // not served or not needed here
				shell.Plugin("doctor", "--fail-on", "never").Exits(0).Never("UNKNOWN")
			case "machines":
				oneLine(t, shell.Plugin("doctor"), right)
			default:
				namesRight := func(args ...string) bool {
					return slices.ContainsFunc(decode[report](t, shell.Plugin(asJSON(args...)...)).Findings, func(f finding) bool {
						return f.Check == concerned[resource] && f.Severity == "unknown" && strings.Contains(f.Message, right)
					})
				}
				expect(t, namesRight("doctor") || namesRight("doctor", "a", w.Masters[0]), "without %s, %s should be unknown", resource, concerned[resource])
			}
			if resource == "poddisruptionbudgets" || resource == "persistentvolumes" {
				decode[report](t, shell.Plugin(asJSON("delete", "a", "--yes")...).Exits(2)).has(t, "unchecked", "error", right)
				shell.Plugin("delete", "a", "--dry-run").Exits(0)
			}
		}
	}
}

func TestClusterAPIDocumentedRolesSuffice(t *testing.T) {
	w := newCAPIWorld(t, "plain", "stuck")
	w.Patch(standin.InfraMachine(sandbox.CAPINamespace, "stuck"), `{"metadata":{"annotations":{%q:"denied"}}}`, standin.DeleteError)
	roles := documentedRoles(t, "rbac-cluster-api.yaml")
	decode[report](t, as(w.Cluster, "doctor", roles[:2], "").Plugin(asJSON("doctor", "plain")...).Exits(0)).knowsAll(t)
	admin := as(w.Cluster, "on-call", roles, "")
	for _, args := range [][]string{{"delete", "plain", "--yes"}, append(force("stuck"), "--force-after", "3s"), {"orphans", "list"}} {
		runsWithAllRights(t, admin, args)
	}
}
