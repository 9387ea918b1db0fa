// Command bench times whole commands of the plugin beside oc's, on one large sandbox.
package main

import (
	"flag"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/kubectl-machine/kubectl-machine/test/sandbox"
	"github.com/kubectl-machine/kubectl-machine/test/standin"
)

const (
	workers = 500
	rounds  = 7
)

func main() {
	upgrade := flag.Bool("upgrade", false, "time only doctor --upgrade")
	stay := flag.Bool("stay", false, "leave the cluster running afterwards, for profiling")
	flag.Parse()
	session := sandbox.NewSession()
	fmt.Printf("Loading %d Machines, %d pods and %d budgets. Medians of %d rounds, on %d cores.\n", workers, workers*podsPerNode, workers/appsPerBudget, rounds, runtime.NumCPU())
	cluster := fleet(workers).start(session)
	b := bench{cluster, sandbox.NewShell(session, cluster.Kubeconfig)}
	time.Sleep(20 * time.Second) // the controllers are still writing statuses

	drain := "oc drain "
	if sandbox.HaveOC() {
		drain = "oc adm drain "
	}
	oneDrain := always(drain + sandbox.NodeOf(worker(0)) + " --dry-run=server --ignore-daemonsets")
	b.compare("doctor --upgrade", rounds, always("kubectl-machine doctor --upgrade"), oneDrain)
	if *upgrade {
		session.Exit(0)
	}
	b.compare("doctor", rounds, always("kubectl-machine doctor"), always("oc get machines,nodes,pods,pdb -A -o json"))
	b.compare("delete --dry-run", rounds, always("kubectl-machine delete --dry-run "+worker(0)), oneDrain)
	b.compare("list --drain", rounds, always("kubectl-machine list --drain"), oneDrain)
	b.compare("delete", rounds,
		func(round int) string { return "kubectl-machine delete --yes " + worker(20+round*40) },
		func(round int) string { return "oc -n " + sandbox.Namespace + " delete machine " + worker(40+round*40) })
	b.latency()
	if *stay {
		fmt.Println("KUBECONFIG=" + cluster.Kubeconfig)
		select {}
	}

	small, large := fleet(workers).write(session), fleet(10*workers).write(session)
	for _, command := range []string{"doctor", "doctor " + worker(0)} {
		from := "kubectl-machine " + command + " --fail-on never -f "
		b.compare(command+" -f, beside ten times the size", 3, always(from+small), always(from+large))
	}
	b.oneList()
	session.Exit(0)
}

type bench struct {
	cluster *sandbox.OpenShift
	shell   *sandbox.Shell
}

func always(command string) func(int) string { return func(int) string { return command } }

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func (b bench) measure(command string) (seconds, mebibytes float64) {
	var nanoseconds, bytes float64
	_, err := fmt.Sscan(b.shell.Run("measure", strings.Fields(command)...).Exits(0).Stdout, &nanoseconds, &bytes)
	sandbox.Must(b.shell.T, err)
	return nanoseconds / 1e9, bytes / (1 << 20)
}

// compare alternates two commands, so that both meet the same conditions.
func (b bench) compare(title string, rounds int, commands ...func(round int) string) {
	var seconds, mebibytes [2][]float64
	for round := range rounds {
		for i, command := range commands {
			took, peak := b.measure(command(round))
			seconds[i], mebibytes[i] = append(seconds[i], took), append(mebibytes[i], peak)
		}
	}
	fmt.Printf("\n%s\n", title)
	for i, command := range commands {
		fmt.Printf("  %6.2f s %6.0f MiB  %s\n", median(seconds[i]), median(mebibytes[i]), command(0))
	}
	fmt.Printf("  %6.1f x %6.1f x\n", median(seconds[1])/median(seconds[0]), median(mebibytes[1])/median(mebibytes[0]))
}

// latency runs from sending the patch that lifts a hook to the arrival of the plugin's line about it.
func (b bench) latency() {
	var milliseconds []float64
	for round := range rounds {
		name := worker(330 + round*20)
		b.cluster.Annotate(name, standin.Lingers, "true")
		b.cluster.Patch(sandbox.Machine(name), `{"spec":{"lifecycleHooks":{"preTerminate":[{"name":"Bench","owner":"bench"}]}}}`)
		job := b.shell.StartPlugin("delete", name, "--yes").Await("It waits for pre-terminate hook")
		sent := time.Now()
		b.cluster.Patch(sandbox.Machine(name), `{"spec":{"lifecycleHooks":null}}`)
		job.Await("hooks lifted").Kill()
		lines := job.Stderr.Lines()
		line := lines[slices.IndexFunc(lines, func(l sandbox.Line) bool { return strings.Contains(l.Text, "hooks lifted") })]
		milliseconds = append(milliseconds, line.Time.Sub(sent).Seconds()*1000)
	}
	fmt.Printf("\nfrom a change to its line\n  %6.0f ms, at worst %.0f ms\n", median(milliseconds), slices.Max(milliseconds))
}
