package orphan

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/record/durable"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

type files struct{ dir string }

type storedFile struct {
	path   string
	record model.Record
}

var errNoFolder = errors.New("there is no folder for records; set XDG_STATE_HOME")

func readFile(path string) (model.Record, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return model.Record{}, err
	}
	r, err := record.Decode(data)
	if err != nil {
		return r, fmt.Errorf("leaving %s alone: %w", path, err)
	}
	return r, nil
}

func (f files) list() (stored []storedFile, problems []error) {
	if f.dir == "" {
		return nil, []error{errNoFolder}
	}
	_ = filepath.WalkDir(f.dir+string(filepath.Separator), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && filepath.Ext(path) == ".json" {
			var r model.Record
			if r, err = readFile(path); err == nil {
				stored = append(stored, storedFile{path, r})
			}
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			problems = append(problems, err)
		}
		return nil
	})
	return stored, problems
}

// pathsOf finds a record's files wherever they are, since people copy them between computers.
func (f files) pathsOf(r model.Record) []string {
	var paths []string
	stored, _ := f.list()
	for _, file := range stored {
		if record.Same(file.record, r) {
			paths = append(paths, file.path)
		}
	}
	return paths
}

func (f files) save(r model.Record) error {
	if f.dir == "" {
		return errNoFolder
	}
	cluster := sha256.Sum256([]byte(r.InfraID + "/" + r.ClusterID))
	path := append(f.pathsOf(r), filepath.Join(f.dir, fmt.Sprintf("%s-%x.json", record.Name(r), cluster[:4])))[0]
	earlier, err := readFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if !record.MayReplace(r, earlier) {
		return nil
	}
	data, err := record.Encode(record.Completed(r, earlier))
	if err != nil {
		return err
	}
	return durable.Write(path, data)
}

func (f files) forget(picks func(stored model.Record) bool) error {
	var errs []error
	stored, _ := f.list()
	for _, file := range stored {
		if picks(file.record) {
			errs = append(errs, os.Remove(file.path))
		}
	}
	return errors.Join(errs...)
}
