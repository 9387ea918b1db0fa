// Command bench times whole commands of the plugin beside oc's, on one large sandbox.
package main

import (
	"flag"
	"fmt"
	"log"
	"net/http"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/rest"

	"github.com/kubectl-machine/kubectl-machine/test/sandbox"
	"github.com/kubectl-machine/kubectl-machine/test/standin"
)

const (
	workers = 500
	rounds  = 5
)

var parts = map[string]func(*sandbox.Session){"oc": besideOC, "files": growthFromFiles, "live": growthLive, "list": oneList}

func main() {
	only := flag.String("only", "files,list,live,oc", "the parts to run")
	folder := flag.String("write", "", "only write the two fleets into this folder, for profiling")
	flag.Parse()
	fmt.Printf("Medians, on %d cores.\n", runtime.NumCPU())
	if *folder != "" {
		session := sandbox.NewSession()
		fleet(workers).write(session, filepath.Join(*folder, "small"))
		fleet(10*workers).write(session, filepath.Join(*folder, "large"))
		session.Exit(0)
	}
	for name := range strings.SplitSeq(*only, ",") {
		if parts[name] == nil {
			log.Fatalf("there is no part %q", name)
		}
		session := sandbox.NewSession() // so that no part's servers run beside another's commands
		parts[name](session)
		session.End()
	}
}

func besideOC(session *sandbox.Session) {
	fmt.Printf("\nLoading %d Machines, %d pods and %d budgets under the real controllers.\n", workers, workers*podsPerNode, workers/appsPerBudget)
	cluster := fleet(workers).start(session)
	b := bench{cluster, sandbox.NewShell(session, cluster.Kubeconfig)}
	time.Sleep(20 * time.Second) // the controllers are still writing statuses
	drain := "oc drain "
	if sandbox.HaveOC() {
		drain = "oc adm drain "
	}
	oneDrain := always(drain + sandbox.NodeOf(worker(0)) + " --dry-run=server --ignore-daemonsets")
	b.compare("doctor", rounds, always("kubectl-machine doctor"), always("oc get machines,nodes,pods,pdb -A -o json"))
	b.compare("delete --dry-run, doctor --upgrade and list --drain", rounds,
		always("kubectl-machine delete --dry-run "+worker(0)), always("kubectl-machine doctor --upgrade"), always("kubectl-machine list --drain"), oneDrain)
	b.compare("delete", rounds,
		func(round int) string { return "kubectl-machine delete --yes " + worker(20+round*40) },
		func(round int) string { return "oc -n " + sandbox.Namespace + " delete machine " + worker(40+round*40) })
	b.latency()
}

var surveys = []string{"list --drain", "doctor --fail-on never", "doctor --upgrade --fail-on never"}

func growthFromFiles(session *sandbox.Session) {
	b := bench{shell: sandbox.NewShell(session, "")}
	small, large := fleet(workers).write(session, session.TempDir()), fleet(10*workers).write(session, session.TempDir())
	for _, survey := range surveys {
		from := "kubectl-machine " + survey + " -f "
		b.compare(survey+", from files, beside ten times the size", rounds, always(from+small), always(from+large))
	}
}

func growthLive(session *sandbox.Session) {
	b := bench{shell: sandbox.NewShell(session, "")}
	small, large := fleet(workers).serve(session), fleet(10*workers).serve(session)
	for _, survey := range surveys {
		on := "kubectl-machine " + survey + " --kubeconfig "
		requests := []int{b.requests(on, small), b.requests(on, large)} // which also warms the servers' caches
		b.compare(survey+", live, beside ten times the size", 3, always(on+small.Kubeconfig), always(on+large.Kubeconfig))
		fmt.Printf("  %d and %d requests\n", requests[0], requests[1])
	}
}

func (b bench) requests(command string, plane *sandbox.Plane) int {
	proxy := sandbox.NewProxy(b.shell.T, plane.Config)
	b.measure(command + sandbox.WriteKubeconfig(b.shell.T, &rest.Config{Host: proxy.URL}))
	return len(proxy.Requests(func(*http.Request) bool { return true }))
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

// compare takes the commands in turn, so that all meet the same conditions, and says how many times longer the last takes.
func (b bench) compare(title string, rounds int, commands ...func(round int) string) {
	seconds, mebibytes := make([][]float64, len(commands)), make([][]float64, len(commands))
	for round := range rounds {
		for i, command := range commands {
			took, peak := b.measure(command(round))
			seconds[i], mebibytes[i] = append(seconds[i], took), append(mebibytes[i], peak)
		}
	}
	fmt.Printf("\n%s\n", title)
	for i, command := range commands {
		ratio := median(seconds[len(commands)-1]) / median(seconds[i])
		fmt.Printf("  %6.2f s %6.1f x %6.0f MiB  %s\n", median(seconds[i]), ratio, median(mebibytes[i]), command(0))
	}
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
