package cluster_test

import (
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var clusterAPIName = regexp.MustCompile(`(?:clusterv1|runtimev1)\.\w+(?:Annotation|AnnotationPrefix|Condition|Reason|Label|Finalizer)\b` +
	`|"[a-z.-]*cluster\.x-k8s\.io/[^"]*"|"\w+(?:Pod|Member|Cluster)Healthy"`)

// The sandbox runs one release. The list is what holds the plugin to the others.
func TestEveryNameOfClusterAPIIsListedWithItsFirstRelease(t *testing.T) {
	listed := strings.Fields(string(must(os.ReadFile("testdata/cluster-api-names.txt"))))
	source, found := os.DirFS("../.."), 0
	for _, folder := range []string{"internal", "pkg"} {
		err := fs.WalkDir(source, folder, func(path string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
				return err
			}
			for _, name := range clusterAPIName.FindAllString(string(must(fs.ReadFile(source, path))), -1) {
				found++
				if !slices.Contains(listed, strings.Trim(name, `"`)) {
					t.Errorf("%s reads %s, which is not listed", path, name)
				}
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	if found == 0 {
		t.Error("the source holds no name at all")
	}
}
