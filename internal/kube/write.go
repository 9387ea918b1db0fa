package kube

import (
	"context"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/kubectl-machine/kubectl-machine/internal/record"
)

// The linter lets only internal/write call Create, Patch and Delete. Each returns the object's new resourceVersion.

// Create posts an object.
func (c *Client) Create(ctx context.Context, r Resource, namespace string, object metav1.Object) (string, error) {
	return c.change(ctx, withJSON(c.rest.Post().AbsPath(r.path(namespace))).Param("fieldManager", record.FieldManager), object)
}

// Operation is one step of a JSON patch.
type Operation struct {
	Op    string          `json:"op"`
	Path  string          `json:"path"`
	Value json.RawMessage `json:"value,omitempty"`
}

// Patch applies a list of Operations as a JSON patch, and anything else as a JSON merge patch.
func (c *Client) Patch(ctx context.Context, r Resource, namespace, name string, patch any) (string, error) {
	return c.change(ctx, c.patchRequest(r, namespace, name, patch), patch)
}

// TryPatch has the server authorize and admit a patch, and apply nothing.
func (c *Client) TryPatch(ctx context.Context, r Resource, namespace, name string, patch any) error {
	_, err := c.change(ctx, c.patchRequest(r, namespace, name, patch).Param("dryRun", metav1.DryRunAll), patch)
	return err
}

func (c *Client) patchRequest(r Resource, namespace, name string, patch any) *rest.Request {
	kind := types.MergePatchType
	if _, isList := patch.([]Operation); isList {
		kind = types.JSONPatchType
	}
	return c.rest.Patch(kind).AbsPath(r.path(namespace, name)).Param("fieldManager", record.FieldManager)
}

// Delete deletes an object only if it meets the preconditions.
func (c *Client) Delete(ctx context.Context, r Resource, namespace, name string, preconditions metav1.Preconditions) (string, error) {
	return c.change(ctx, withJSON(c.rest.Delete().AbsPath(r.path(namespace, name))), metav1.DeleteOptions{Preconditions: &preconditions})
}

func withJSON(request *rest.Request) *rest.Request {
	return request.SetHeader("Content-Type", runtime.ContentTypeJSON)
}

func (c *Client) change(ctx context.Context, request *rest.Request, body any) (string, error) {
	data, err := json.Marshal(body)
	if err != nil {
		return "", err
	}
	var reply metav1.PartialObjectMetadata
	err = c.do(ctx, c.timeout, request.Body(data), &reply)
	return reply.ResourceVersion, err
}
