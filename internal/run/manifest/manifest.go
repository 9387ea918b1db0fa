// Package manifest makes the manifest of a master's successor, and keeps it in the state folder.
package manifest

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/record/durable"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/succession"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// Machine keeps its spec as the server sent it, so that fields of later releases are copied too.
type Machine struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              map[string]json.RawMessage `json:"spec"`
}

// instanceLabels are those that a provider gives a Machine once it has an instance.
var instanceLabels = []string{"machine.openshift.io/region", "machine.openshift.io/zone", "machine.openshift.io/instance-type"}

// Successor reads a Machine afresh, and returns a copy that names nothing of its instance.
// Any annotation might, so none is kept. It lists, which is all that a reader's role allows.
func Successor(ctx context.Context, client *kube.Client, cluster model.Cluster, old *facts.Machine) (*Machine, error) {
	machines := kube.ResourceOf[Machine](old.API.Group, old.API.Version, "machines", "Machine")
	list, err := client.List(ctx, kube.Query{Resource: machines, Namespace: old.Namespace, Fields: kube.Named(old.Name)})
	if err != nil {
		return nil, kube.Explain(err, "list", machines.String(), old.Namespace)
	}
	if len(list.Items) == 0 || string(list.Items[0].GetUID()) != old.UID {
		return nil, fmt.Errorf("%s is gone, and its spec with it", old.Name)
	}
	original := list.Items[0].(*Machine)
	successor := &Machine{Spec: original.Spec}
	successor.APIVersion, successor.Kind = old.API.Group+"/"+old.API.Version, "Machine"
	successor.Namespace, successor.Name = old.Namespace, succession.Name(cluster, old)
	successor.Labels = original.Labels
	for _, key := range instanceLabels {
		delete(successor.Labels, key)
	}
	delete(successor.Spec, "providerID")
	return successor, nil
}

// folder keeps clusters apart. A cluster's own name for itself is not safe in a path.
func folder(stateDir string, cluster model.Cluster) string {
	sum := sha256.Sum256([]byte(cluster.InfraID + "/" + cluster.ClusterID))
	return filepath.Join(stateDir, record.SuccessorsFolder, hex.EncodeToString(sum[:4]))
}

// Save returns the file's path.
func Save(stateDir string, cluster model.Cluster, successor *Machine) (string, error) {
	if stateDir == "" {
		return "", errors.New("there is no state folder; set XDG_STATE_HOME")
	}
	data, err := yaml.Marshal(successor)
	if err != nil {
		return "", err
	}
	path := filepath.Join(folder(stateDir, cluster), url.PathEscape(successor.Name)+".yaml")
	return path, durable.Write(path, data)
}

// Saved lists a cluster's manifests. They only add to advice, so what cannot be listed is left out.
func Saved(stateDir string, cluster model.Cluster) []facts.SavedSuccessor {
	if stateDir == "" {
		return nil
	}
	dir := folder(stateDir, cluster)
	entries, _ := os.ReadDir(dir)
	var saved []facts.SavedSuccessor
	for _, entry := range entries {
		name, isManifest := strings.CutSuffix(entry.Name(), ".yaml")
		if info, err := entry.Info(); isManifest && err == nil {
			saved = append(saved, facts.SavedSuccessor{Name: name, Path: filepath.Join(dir, entry.Name()), SavedAt: info.ModTime()})
		}
	}
	return saved
}
