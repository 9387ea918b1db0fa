// Command demo shows the plugin at work on a sandbox, or leaves the sandbox running for a person to try.
package main

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kubectl-machine/kubectl-machine/test/shop"

	"github.com/kubectl-machine/kubectl-machine/test/sandbox"
)

func main() {
	stay := flag.Bool("stay", false, "leave the cluster running instead of playing the demo")
	page := flag.String("page", "paged", "stage the situation on this page of the manual: "+strings.Join(shop.Pages(), ", "))
	picture := flag.String("picture", "", "write an SVG picture of a run to this file")
	flag.Parse()

	session := sandbox.NewSession()
	fmt.Println("Starting etcd, the Kubernetes control plane and the Machine controllers on loopback. The cloud and the kubelet are stand-ins.")
	shell := shop.Page(session, sandbox.NewPlane(session, sandbox.OpenShiftCRDs(session)...).Run(), *page).Shell
	switch {
	case *stay:
		invite(shell, *page)
		select {}
	case *picture != "":
		sandbox.Must(session, os.WriteFile(*picture, photograph(shell), 0o644))
	default:
		play(shell)
	}
	session.Exit(0)
}

const roll = "replace --outdated --move-first --yes"

type scene struct {
	caption, command string
	exit             int
}

var scenes = []scene{
	{"What is wrong with this cluster?", "doctor", 2},
	{"Which Machines could go now?", "list --drain", 0},
	{"A healthy deletion, checked and then watched to the end.", "delete " + shop.Healthy + " --scale-down --yes", 0},
	{"This drain would hang, so the deletion is refused before it starts.", "delete " + shop.Database + " --yes", 2},
	{"The cloud will not delete this one. Its instance is recorded, and only then its finalizer removed.", "delete " + shop.Stuck + " --force-finalizers --force-after 3s --yes", 0},
	{"The instance is not forgotten.", "orphans list", 0},
	{"A set is rolled onto its new instance type, with no dip and no outage.", roll, 0},
}

func play(shell *sandbox.Shell) {
	for _, scene := range scenes {
		fmt.Printf("\n# %s\n$ oc machine %s\n", scene.caption, scene.command)
		cmd := shell.With("TERM="+os.Getenv("TERM"), "NO_COLOR="+os.Getenv("NO_COLOR")).Command("oc", strings.Fields("machine "+scene.command)...)
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
		shell.Start(cmd).Wait().Exits(scene.exit)
	}
}

func invite(shell *sandbox.Shell, page string) {
	var script strings.Builder
	for _, variable := range append(slices.Clone(shell.Env), "PATH="+strings.Join(shell.Path, ":")) {
		if name, _, _ := strings.Cut(variable, "="); !slices.Contains([]string{"HOME", "TERM", "TMPDIR"}, name) {
			fmt.Fprintf(&script, "export %q\n", variable)
		}
	}
	path := filepath.Join(shell.Home, "env")
	sandbox.Must(shell.T, os.WriteFile(path, []byte(script.String()), 0o600))
	fmt.Printf("\nThe cluster is ready. In another terminal:\n\n  . %s\n  oc machine doctor    # or any command of docs/%s.md\n", path, page)
	fmt.Println("  oc -n cloud get configmaps    # the instances that are running\n\nCtrl-C removes it all.")
}
