package shop

import (
	"fmt"
	"maps"
	"net/http/httptest"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"

	"github.com/kubectl-machine/kubectl-machine/test/cloudsim"
	"github.com/kubectl-machine/kubectl-machine/test/sandbox"
	"github.com/kubectl-machine/kubectl-machine/test/standin"
)

// Scene is a cluster, and the computer of its admin.
type Scene struct {
	*sandbox.OpenShift
	Shell *sandbox.Shell
}

// pages holds, by the name of its file, what each page adds to the shop.
var pages = map[string]func(Scene){
	"ci": nil, "guard": nil, "must-gather": nil, "paged": nil, "stuck-deletions": nil, "upgrades": nil,
	"dead-master": Scene.killMaster,
	"joining":     Scene.exhaustQuota,
	"orphans":     Scene.leakInstance,
	"rolling":     Scene.runLedger,
}

// Pages names those that can be staged.
func Pages() []string { return slices.Sorted(maps.Keys(pages)) }

// Page sets up a page's situation on a plane that has OpenShift's resources.
func Page(t sandbox.T, plane *sandbox.Plane, page string) Scene {
	add, known := pages[page]
	if !known {
		t.Fatalf("there is no page %q; choose one of %s", page, strings.Join(Pages(), ", "))
	}
	scene := Scene{newShop(t, plane), sandbox.NewShell(t, plane.Kubeconfig)}
	if add != nil {
		add(scene)
	}
	return scene
}

func (s Scene) killMaster() {
	node := sandbox.NodeOf(s.Masters[1])
	s.Unplug(node)
	sandbox.Eventually(s.T, "etcd's operator has noticed", func() bool {
		etcd := sandbox.EtcdOperator()
		return s.Exists(etcd) && strings.Contains(fmt.Sprint(etcd.Status.Conditions), node+" is unhealthy")
	})
}

func (s Scene) exhaustQuota() {
	m := sandbox.NewMachine(sandbox.InfraID + "-gpu-7hq2z")
	m.Annotations[standin.CreateError] = "VcpuLimitExceeded: your vCPU limit of 64 does not allow this instance"
	s.Create(m)
	sandbox.Eventually(s.T, "the provider has tried", func() bool { return s.Exists(m) && m.Status.ErrorMessage != nil })
}

// leakInstance also gives the cloud one Machine's instance, by which the plugin knows that it sees this cluster's account.
func (s Scene) leakInstance() {
	ec2 := cloudsim.NewEC2()
	server := sandbox.Serve(s.T, ec2, httptest.NewServer)
	s.Shell.Env = append(s.Shell.Env, ec2.Login(server.URL, s.Shell.Home)...)
	witness := sandbox.NewMachine(sandbox.InfraID + "-infra-5tq8m")
	witness.Annotations[standin.InstanceID] = ec2.Start(cloudsim.Spec{Name: witness.Name, Cluster: sandbox.InfraID}).ID
	s.Launch(witness)
	s.AwaitRunning(witness.Name)
	ec2.Start(cloudsim.Spec{Name: Set + "-8wq2r", Cluster: sandbox.InfraID})
}

func (s Scene) runLedger() {
	s.RunJob("ledger", sandbox.NodeOf(Healthy), 5*time.Hour, func(spec *batchv1.JobSpec) { spec.BackoffLimit = new(int32(0)) })
}
