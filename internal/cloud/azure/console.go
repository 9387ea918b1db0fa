package azure

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// longestConsole bounds what is read of a log that grows for as long as the VM runs.
const longestConsole = 16 << 20

// Console needs boot diagnostics, which keep the log behind a signed URL.
func (g *groups) Console(ctx context.Context, record model.Record) (string, error) {
	at := g.addressesOf(record)[0]
	found, err := g.bootDiagnostics(ctx, at.group, at.name, nil)
	if err != nil {
		return "", explain(err, "virtualMachines/retrieveBootDiagnosticsData/action")
	}
	if found.SerialConsoleLogBlobURI == nil {
		return "", errors.New("the VM has no boot diagnostics")
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, *found.SerialConsoleLogBlobURI, nil)
	if err != nil {
		return "", errors.New("the address of its log is not valid")
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil { // the error would show the signature
		return "", errors.New("the storage account that holds its log cannot be reached")
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("the storage account that holds its log answers %s", response.Status)
	}
	text, err := io.ReadAll(io.LimitReader(response.Body, longestConsole))
	return string(text), err
}
