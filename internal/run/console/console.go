// Package console saves what an instance has printed, before a rollback takes that with it.
package console

import (
	"context"
	"errors"
	"net/url"
	"path/filepath"
	"strings"
	"time"
	"unicode"

	"github.com/kubectl-machine/kubectl-machine/internal/cloud"
	"github.com/kubectl-machine/kubectl-machine/internal/cloud/clouds"
	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/progress"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/record/durable"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/provider"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// patience is short, since the rollback waits for it.
const patience = 20 * time.Second

// Saver reads consoles with the user's cloud credentials. A nil Saver saves none.
type Saver struct {
	// StateDir is where the files go.
	StateDir string
	Cluster  model.Cluster
	Report   *progress.Reporter

	tried model.Ref
}

// Save tries once for each Machine, and only tells how that went: no rollback depends on it.
func (s *Saver) Save(ctx context.Context, m *facts.Machine) {
	if s == nil || s.StateDir == "" || m == nil || m.Instance.ID == "" || m.Ref == s.tried {
		return
	}
	s.tried = m.Ref
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	path := filepath.Join(s.StateDir, record.ConsolesFolder, url.PathEscape(m.Name+"-"+m.UID)+".log")
	text, err := s.read(ctx, m)
	if err == nil {
		err = durable.Write(path, []byte(tail(text)))
	}
	switch {
	case errors.Is(err, clouds.ErrUnsupported):
	case err != nil:
		s.Report.Note("The console of %s is not saved: %s", m.Name, cloud.OneLine(err))
	default:
		s.Report.Note("Saved the end of the console of %s in %s; it may hold secrets", m.Name, path)
	}
}

func (s *Saver) read(ctx context.Context, m *facts.Machine) (string, error) {
	about := provider.RecordOf(m, s.Cluster)
	if about.Provider == provider.VSphere { // it has only a screen
		return "", clouds.ErrUnsupported
	}
	owner := cloud.Owner{
		APIGroup: m.APIGroup, Namespace: m.Namespace, InfraID: s.Cluster.InfraID, Live: true, Region: s.Cluster.Region,
		Instances: []facts.Instance{m.Instance},
	}
	opened, err := clouds.Open(ctx, about.Provider, owner, about.Region)
	if err != nil {
		return "", err
	}
	reader, hasOne := opened.(cloud.ConsoleReader)
	if !hasOne {
		return "", clouds.ErrUnsupported
	}
	if reason := opened.Outside(about); reason != "" {
		return "", errors.New(reason)
	}
	text, err := reader.Console(ctx, about)
	if err == nil && strings.TrimSpace(text) == "" {
		return "", errors.New("it is empty")
	}
	return text, err
}

// tail drops control characters, since the file will be shown in a terminal.
func tail(text string) string {
	lines := strings.Split(strings.TrimRight(text, "\r\n"), "\n")
	kept := strings.Join(lines[max(len(lines)-cloud.ConsoleLines, 0):], "\n") + "\n"
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return -1
		}
		return r
	}, kept)
}
