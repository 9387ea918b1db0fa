//go:build aws

package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/test/sandbox"
	"github.com/kubectl-machine/kubectl-machine/test/standin"
)

func TestAWSIncident5OnlyOurInstanceIsTouched(t *testing.T) {
	w := newAWSWorld(t)
	oc := viaKrew(w.Shell)
	ours, working := w.worker("worker"), w.worker("working")
	beside, elsewhere := w.launch(standin.Region, ownershipTag(namesake), "worker"), w.launch("us-east-1", ownershipTag(namesake), "worker")
	w.orphan("worker")

	equal(t, w.states("verify"), "worker running")
	oc(terminate("--all", "--dry-run")...).Exits(0).Says("dry-run")
	oc("orphans", "terminate", "--all").Exits(3)
	expect(t, w.state(standin.Region, ours) == "running", "nothing may be terminated yet")
	oc(terminate("--all")...).Exits(0).Says("terminated", "Node "+sandbox.NodeOf("worker")+" removed")
	oc(terminate(ours)...).Exits(0).Says("already gone")
	equal(t, w.states("list"))
	equal(t, w.states("list", "--show-closed"), "worker terminated")

	w.forge("theirs", beside, nil)
	w.forge("far", elsewhere, func(r *record) { r.Region = "us-east-1" })
	w.forge("claimed", working, nil)
	w.forge("their-id", beside, func(r *record) { r.InfraID = namesake })
	oc(terminate("theirs")...).Exits(2).Says("does not carry the tag " + ownershipTag(sandbox.InfraID))
	oc(terminate("far")...).Exits(2).Says("this cluster is in us-east-2")
	oc(terminate("claimed")...).Exits(2).Says("Machine openshift-machine-api/working claims")
	oc(terminate("their-id")...).Exits(1).Says("no orphan record of this cluster")
	oc(terminate("--all")...).Exits(2)

	equal(t, []string{w.state(standin.Region, ours), w.state(standin.Region, working), w.state(standin.Region, beside), w.state("us-east-1", elsewhere)},
		"terminated", "running", "running", "running")
	expect(t, len(w.ec2.Requests(inOtherRegion)) == 0, "a request went to another region")
}

func TestAWSNotFoundCountsOnlyInTheRightAccount(t *testing.T) {
	w := newAWSWorld(t)
	w.worker("witness")
	w.forge("vanished", "i-0000000000000dead", nil)
	w.forge("azure", "/subscriptions/s/vm", func(r *record) { r.Provider, r.RecordedAt = "azure", time.Now() })
	w.ec2.Inject(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		r.Header.Set("X-Moto-Account-Id", "999999999999")
		next.ServeHTTP(rw, r)
	})
	equal(t, w.states("verify"), "azure recorded", "vanished unconfirmed")
	w.Plugin(terminate("vanished")...).Exits(4).Says("another account")
	w.Plugin("orphans", "scan").Exits(1).Says("another account")

	w.ec2.Inject(nil)
	sandbox.Must(t, os.MkdirAll(filepath.Join(w.Home, ".aws"), 0o700))
	sandbox.Must(t, os.WriteFile(filepath.Join(w.Home, ".aws", "credentials"), []byte("[prod]\naws_access_key_id=prod\naws_secret_access_key=x\n"), 0o600))
	w.With("AWS_ACCESS_KEY_ID=", "AWS_SECRET_ACCESS_KEY=").Plugin("orphans", "verify").Exits(1).Says("no usable AWS credentials")
	equal(t, w.states("verify", "--profile", "prod"), "azure recorded", "vanished gone")
	expect(t, len(w.ec2.Requests(func(r *http.Request) bool { return strings.Contains(r.Header.Get("Authorization"), "=prod/") })) > 0, "the profile was not used")
	w.Plugin("orphans", "verify").Exits(0).Says("az vm delete --ids /subscriptions/s/vm").Never("vanished")
	w.Plugin(terminate("azure")...).Exits(2).Says("this cluster is on aws", "az vm delete")
}

func TestAWSInstanceWithoutAnIDIsSearchedForByItsOwnTag(t *testing.T) {
	w := newAWSWorld(t)
	w.worker("witness")
	w.launch(standin.Region, ownershipTag("mislabelled"), "a")
	w.forge("a", "", func(r *record) { r.Lookup.Tags = map[string]string{ownershipTag("mislabelled"): "owned"} })
	equal(t, w.states("verify"), "a running")
	w.Plugin(terminate("a")...).Exits(2).Says("does not carry the tag")
}

func TestAWSTerminationWaitsForTheDrainThatItAdvises(t *testing.T) {
	w := newAWSWorld(t)
	id := w.worker("busy")
	w.AddWorkers("spare")
	pod := w.Deploy("web", 1, sandbox.NodeOf("busy"))[0]
	w.orphan("busy")
	w.Create(&corev1.Pod{ObjectMeta: sandbox.Meta(sandbox.AppNamespace, "bare"), Spec: pod.Spec})
	_, drain, _ := strings.Cut(w.Plugin(terminate("busy")...).Exits(2).Says("shop/web-", "which loses shop/bare").Stdout, "for lack of a controller: ")
	if !sandbox.HaveOC() {
		drain = strings.Replace(drain, " adm ", " ", 1)
	}
	w.Paste(drain)

	w.Plugin(terminate("busy")...).Exits(0)
	expect(t, w.state(standin.Region, id) == "terminated", "the instance must be terminated")
}

func TestAWSAfterTheClusterIsGone(t *testing.T) {
	w := newAWSWorld(t)
	id := w.worker("a")
	proxy, shell := w.proxied()
	w.Shell = shell
	w.orphan("a")
	w.Plugin(terminate("a", "--cluster-gone", "shop-q4m9d")...).Exits(1)
	proxy.Inject(sandbox.HangUp)
	equal(t, w.states("verify"), "a running")
	w.Plugin(terminate("a")...).Exits(2).Says("an outage looks the same", "--cluster-gone")
	w.Plugin(terminate("a", "--cluster-gone", "shop-q4m9d")...).Exits(1)
	expect(t, w.state(standin.Region, id) == "running", "nothing may be terminated yet")
	namesake := `{"formatVersion":1,"machine":{"name":"b","uid":"b"},"infraID":"` + sandbox.InfraID + `","clusterID":"another"}`
	sandbox.Must(t, os.WriteFile(filepath.Join(filepath.Dir(w.stateFiles()[0]), "namesake.json"), []byte(namesake), 0o600))
	w.Plugin(terminate("--all", "--cluster-gone", sandbox.InfraID)...).Exits(1).Says("more than one cluster")
	w.Plugin(terminate("a", "--cluster-gone", sandbox.InfraID)...).Exits(0)
	expect(t, w.state(standin.Region, id) == "terminated", "the instance must be terminated")
}

func TestAWSClusterAPIOwnershipTag(t *testing.T) {
	w := newCAPIWorld(t, "a", "witness")
	cloud := awsWorld{world: world{Shell: w.Shell, t: t}, moto: startMoto(w.Shell)}
	cloud.ec2 = useEC2(t, w.Shell, cloud.moto)
	const tag = "sigs.k8s.io/cluster-api-provider-aws/cluster/" + sandbox.CAPICluster
	launch := func(name string) string {
		id := cloud.launch(standin.Region, tag, name)
		providerID := "aws:///" + standin.Zone + "/" + id
		w.Patch(standin.InfraMachine(sandbox.CAPINamespace, name), `{"metadata":{"annotations":{%q:"denied"}},"spec":{"providerID":%q}}`, standin.DeleteError, providerID)
		sandbox.Eventually(t, "the Machine has the providerID", func() bool {
			m := sandbox.CAPIMachine(name)
			return w.Exists(m) && m.Spec.ProviderID == providerID
		})
		return id
	}
	launch("witness")
	id := launch("a")
	w.Plugin(append(force("a"), "--force-after", "0")...).Exits(0)
	w.Plugin(terminate("--all")...).Exits(0)
	expect(t, cloud.state(standin.Region, id) == "terminated", "the instance must be terminated")

	// Here a namesake's instances carry the very same tag.
	cloud.OpenShift = &sandbox.OpenShift{Cluster: w.Cluster}
	w.Namespaces(sandbox.Namespace)
	for name, c := range map[string]struct{ region, key, value, says string }{
		"far":     {"us-east-1", "MachineName", "default/far", "this cluster is in us-east-2"},
		"near":    {standin.Region, "MachineName", "another/near", "same name in namespace another"},
		"bastion": {standin.Region, "sigs.k8s.io/cluster-api-provider-aws/role", "bastion", "bastion"},
	} {
		theirs := cloud.launch(c.region, tag, name)
		cloud.call(c.region, "CreateTags", "ResourceId.1", theirs, "Tag.1.Key", c.key, "Tag.1.Value", c.value)
		cloud.forge(name, theirs, func(r *record) { r.InfraID, r.Region = sandbox.CAPICluster, c.region })
		w.Plugin(terminate(name)...).Exits(2).Says(c.says)
	}
	equal(t, cloud.states("scan"))
	expect(t, len(cloud.ec2.Requests(inOtherRegion)) == 0, "a request went to another region")
}

func TestAWSNarrowRightsNeverMakeALiveInstanceALeak(t *testing.T) {
	w := newAWSWorld(t)
	live := w.worker("live")
	w.forge("forged", live, nil)
	roles := documentedRoles(t, "rbac-openshift.yaml")
	elsewhere := slices.Clone(roles)
	elsewhere[1].Namespace, elsewhere[3].Namespace = sandbox.AppNamespace, sandbox.AppNamespace
	developer := as(w.Cluster, "developer", elsewhere, "")
	useEC2(t, developer, w.moto)
	folder := filepath.Join(developer.Home, "state", "kubectl-machine")
	sandbox.Must(t, os.MkdirAll(folder, 0o700))
	sandbox.Must(t, os.WriteFile(filepath.Join(folder, "forged.json"), []byte(w.recordMaps()[0].Data["record.json"]), 0o600))

	developer.Plugin("orphans", "scan", "--record", "-n", sandbox.AppNamespace).Exits(1).Says("cannot tell which instances are claimed", sandbox.Namespace)
	developer.Plugin(terminate(live, "-n", sandbox.AppNamespace)...).Exits(2).Says("cannot tell whether a Machine claims it")

	// The documented roles cover only the controller's namespace, which is all that it takes.
	onCall := as(w.Cluster, "aws-on-call", roles, "")
	useEC2(t, onCall, w.moto)
	onCall.Plugin(terminate(live, "-n", sandbox.AppNamespace)...).Exits(2).Says("Machine openshift-machine-api/live claims")
	leak := w.launch(standin.Region, ownershipTag(sandbox.InfraID), "leak")
	w.call(standin.Region, "CreateTags", "ResourceId.1", leak, "Tag.1.Key", "MachineName", "Tag.1.Value", "openshift-cluster-api-guests/leak")
	onCall.Plugin("orphans", "scan", "--record").Exits(0).Says(leak).Never(live)
	onCall.Plugin(terminate("--all")...).Says("--all leaves out 1 instance", leak)
	onCall.Plugin(terminate(leak)...).Exits(0)

	unseen := w.launch(standin.Region, ownershipTag(sandbox.InfraID), "unseen")
	node := standin.NewNode(standin.Instance{Node: "unseen", ProviderID: "aws:///" + standin.Zone + "/" + unseen}, 0)
	node.Annotations = map[string]string{"machine.openshift.io/machine": "another-team/unseen"}
	w.Create(node)
	w.forge("unseen", unseen, nil)
	onCall.Plugin("orphans", "scan").Exits(0).Never(unseen)
	onCall.Plugin(terminate(unseen)...).Exits(2).Says("another-team/unseen", "not known to be gone")
	expect(t, w.state(standin.Region, live) == "running" && w.state(standin.Region, unseen) == "running", "a claimed instance was terminated")
	w.Plugin(terminate(unseen)...).Exits(0)
}
