// Package orphan keeps the records of instances that may have outlived their Machines.
package orphan

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/client-go/rest"

	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// Store keeps each record twice: in a ConfigMap, which the team sees, and in a file, which outlives the cluster.
type Store struct {
	files      files
	configMaps *configMaps // nil without a cluster
}

// NewStore uses the folder dir and, unless config is nil, that cluster.
func NewStore(dir string, config *rest.Config) (*Store, error) {
	s := &Store{files: files{dir}}
	if config != nil {
		client, err := kube.New(config)
		if err != nil {
			return nil, err
		}
		s.configMaps = &configMaps{client}
	}
	return s, nil
}

// Dir is the state folder.
func (s *Store) Dir() string { return s.files.dir }

// Local returns the same store without its cluster.
func (s *Store) Local() *Store { return &Store{files: s.files} }

// Save returns err only if no copy was stored, and warning if one of two was not.
// It never overwrites a record that is damaged or in a newer format, nor any other with a pending one.
func (s *Store) Save(ctx context.Context, r model.Record) (warning, err error) {
	fileErr := s.files.save(r)
	if s.configMaps == nil {
		return nil, fileErr
	}
	switch clusterErr := s.configMaps.save(ctx, r); {
	case fileErr != nil && clusterErr != nil:
		return nil, fmt.Errorf("%w; and %w", fileErr, clusterErr)
	case fileErr != nil:
		return fmt.Errorf("the record is in the cluster only: %w", fileErr), nil
	case clusterErr != nil:
		return fmt.Errorf("the record is on this computer only: %w", clusterErr), nil
	}
	return nil, nil
}

// List returns every cluster's records, and names what it could not read.
// A user who may not list ConfigMaps everywhere gets those of the given namespaces.
func (s *Store) List(ctx context.Context, namespaces ...string) (records []model.Record, problems []error) {
	stored, problems := s.files.list()
	for _, file := range stored {
		records = append(records, file.record)
	}
	if s.configMaps == nil {
		return record.Merge(records), problems
	}
	shared, more := s.configMaps.list(ctx, namespaces)
	return record.Merge(records, shared), append(problems, more...)
}

// Forget deletes both copies of a record.
func (s *Store) Forget(ctx context.Context, r model.Record) error {
	return s.forget(ctx, r, func(stored model.Record) bool { return record.Same(stored, r) })
}

// ForgetPending deletes only the copies that are still pending, and so never what someone has recorded as an orphan.
// It includes those from before a move, which has given the Machine another UID.
func (s *Store) ForgetPending(ctx context.Context, r model.Record) error {
	return s.forget(ctx, r, func(stored model.Record) bool {
		moved := r.ProviderID != "" && stored.ProviderID == r.ProviderID && stored.Machine.Name == r.Machine.Name
		same := moved || record.Same(stored, r)
		return same && stored.State == model.StatePending
	})
}

func (s *Store) forget(ctx context.Context, r model.Record, picks func(stored model.Record) bool) error {
	var err error
	if s.configMaps != nil {
		err = s.configMaps.forget(ctx, r.Machine.Namespace, picks)
	}
	return errors.Join(err, s.files.forget(picks))
}
