package dump

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// insightsFolder holds archives that are older than the must-gather around them.
const insightsFolder = "insights-data"

// logName is a container's log, below its folder "logs".
const logName = `(?:rotated/[^/]+|(?:current|previous)(?:\.insecure)?\.log)`

var (
	archiveName    = regexp.MustCompile(`(?i)\.(tar(\.(gz|xz|zst))?|tgz|txz|tzst|zip)$`)
	objectsName    = regexp.MustCompile(`(?i)\.(ya?ml|json)(\.(gz|xz|zst))?$`)
	logPath        = regexp.MustCompile(`(?:^|/)namespaces/([^/]+)/pods/[^/]+/([^/]+)/[^/]+/logs/` + logName + `$`)
	inspectPath    = regexp.MustCompile(`(?:^|/)(?:namespaces/([^/]+)|cluster-scoped-resources)/([^/]+)/([^/.]+)(?:\.yaml|/[^/]+\.yaml)$`)
	definitionPath = regexp.MustCompile(`/customresourcedefinitions/([^/]+)\.yaml$`)
)

// providerGroups hold kinds that no catalog lists by name.
var providerGroups = []string{"cluster.x-k8s.io", "cattle.io", "hypershift.openshift.io"}

// entry is one file, on disk or this deep within archives. One that the user named is read whatever it is called.
type entry struct {
	name  string
	named bool
	depth int
}

// readPath follows links, and enters each folder once.
func (d *Dump) readPath(name string, depth int) error {
	info, err := os.Stat(name)
	switch {
	case err != nil && depth == 0:
		return err
	case err == nil && info.IsDir():
		return d.readFolder(name, depth)
	case err == nil && depth > 0 && !info.Mode().IsRegular():
		return nil
	}
	return d.readEntry(entry{name: filepath.ToSlash(name), named: depth == 0}, func() (io.ReadCloser, error) { return os.Open(name) })
}

func (d *Dump) readFolder(name string, depth int) error {
	if depth > d.limits.Folders {
		return fmt.Errorf("%s nests more than %d folders deep; %w", name, d.limits.Folders, errLimit)
	}
	target, _ := filepath.EvalSymlinks(name) // what is wrong shows when it is read
	target, _ = filepath.Abs(target)
	nestedInsights := depth > 0 && filepath.Base(name) == insightsFolder
	if d.folders[target] || nestedInsights {
		return nil
	}
	d.folders[target] = true
	children, err := os.ReadDir(name)
	if err != nil {
		d.problem(name, err)
	}
	for _, child := range children {
		if err := d.readPath(filepath.Join(name, child.Name()), depth+1); err != nil {
			return err
		}
	}
	return nil
}

// readEntry returns only the errors that end the whole read.
func (d *Dump) readEntry(e entry, open func() (io.ReadCloser, error)) error {
	d.files++
	if d.files > d.limits.Files {
		return fmt.Errorf("the input holds more than %d files; %w", d.limits.Files, errLimit)
	}
	if m := definitionPath.FindStringSubmatch(e.name); m != nil {
		d.definitions[m[1]] = true
	}
	if !e.named && !d.wanted(e.name) {
		return nil
	}
	file, err := open()
	if err == nil {
		defer file.Close()
		err = d.readStream(e, file)
	}
	namedTooLarge := e.named && errors.Is(err, errTooLarge)
	switch fatal := errors.Is(err, errLimit) || namedTooLarge; {
	case fatal && e.depth == 0:
		return fmt.Errorf("%s: %w", e.name, err)
	case fatal:
		return err
	case err != nil:
		d.problem(e.name, err)
	}
	return nil
}

func (d *Dump) wanted(name string) bool {
	base := path.Base(name)
	addedByMacOS := strings.HasPrefix(base, "._")
	if addedByMacOS || insightsSample.MatchString(name) {
		return false
	}
	if m := logPath.FindStringSubmatch(name); m != nil {
		namespace, container := m[1], m[2]
		if container == "manager" {
			return strings.Contains(namespace, "capi") || strings.Contains(name, "/pods/cluster-api-")
		}
		return container == "machine-controller"
	}
	if m := inspectPath.FindStringSubmatch(name); m != nil && m[2] != "pods" {
		return d.resourceNames[m[3]] || slices.ContainsFunc(providerGroups, func(group string) bool { return strings.HasSuffix(m[2], group) })
	}
	return base == "timestamp" || objectsName.MatchString(base) || archiveName.MatchString(base)
}

func (d *Dump) readStream(e entry, file io.Reader) error {
	stream := bufio.NewReader(meter{Reader: file, dump: d, stored: e.depth == 0})
	if unwrap := d.unwrapper(e, file, stream); unwrap != nil {
		if e.depth >= 2*d.limits.Archives {
			return fmt.Errorf("it nests more than %d archives deep; %w", d.limits.Archives, errLimit)
		}
		return unwrap()
	}
	text := transform.NewReader(stream, unicode.BOMOverride(transform.Nop))
	if m := logPath.FindStringSubmatch(e.name); m != nil {
		return d.log(m[1]).Consume(text, nil)
	}
	if path.Base(e.name) == "timestamp" {
		return d.readTimestamp(text)
	}
	return d.readObjects(e.name, text)
}
