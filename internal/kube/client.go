// Package kube is the one way to the API server: protobuf where it is served, paging, bounded waits.
package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"path"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
)

const (
	dialTimeout         = 5 * time.Second
	firstContactTimeout = 8 * time.Second
	requestTimeout      = 30 * time.Second
)

// Resource is a kind of object and where it is served.
type Resource struct {
	Group, Version, Name, Kind string
	// New makes the struct that its JSON decodes into.
	New func() metav1.Object
}

// String is the name that RBAC and kubectl know the resource by.
func (r Resource) String() string {
	return schema.GroupResource{Group: r.Group, Resource: r.Name}.String()
}

// BuiltIn is true of the resources that every cluster serves.
func (r Resource) BuiltIn() bool {
	return builtIns().Recognizes(schema.GroupVersionKind{Group: r.Group, Version: r.Version, Kind: r.Kind})
}

func (r Resource) path(namespace string, more ...string) string {
	prefix := path.Join("/apis", r.Group, r.Version)
	if r.Group == "" {
		prefix = "/api/" + r.Version
	}
	if namespace != "" {
		prefix = path.Join(prefix, "namespaces", namespace)
	}
	return path.Join(append([]string{prefix, r.Name}, more...)...)
}

// Client talks to one API server.
type Client struct {
	rest                  *rest.RESTClient
	timeout, firstTimeout time.Duration
	skew                  atomic.Int64
	host                  string

	identify sync.Once
	user     string
}

// New makes no request.
func New(config *rest.Config) (*Client, error) {
	c := &Client{host: config.Host, timeout: cmp.Or(config.Timeout, requestTimeout), firstTimeout: cmp.Or(config.Timeout, firstContactTimeout)}
	if config.ExecProvider != nil {
		c.firstTimeout = 5 * time.Minute // the first request may wait for a person to log in
	}
	config = rest.CopyConfig(config)
	config.Timeout = 0 // it would cut watches short
	config.QPS = -1
	config.UserAgent = "kubectl-machine"
	config.WarningHandler = rest.NoWarnings{}
	config.GroupVersion = &schema.GroupVersion{Version: "v1"}
	config.NegotiatedSerializer = serializer.NewCodecFactory(builtIns()).WithoutConversion()
	config.Dial = (&net.Dialer{Timeout: dialTimeout, KeepAlive: 15 * time.Second}).DialContext
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return clockReader{next, &c.skew} })
	var err error
	c.rest, err = rest.RESTClientFor(config)
	return c, err
}

// Now is the server's time, which the cluster's timestamps are judged by.
func (c *Client) Now() time.Time { return time.Now().Add(time.Duration(c.skew.Load())) }

type clockReader struct {
	next http.RoundTripper
	skew *atomic.Int64
}

func (r clockReader) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := r.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if date, err := http.ParseTime(response.Header.Get("Date")); err == nil {
		skew := time.Until(date)
		if skew.Abs() < 2*time.Second { // within the header's own precision
			skew = 0
		}
		r.skew.Store(int64(skew))
	}
	return response, nil
}

// Groups lists the served API groups in one request, without their resources.
func (c *Client) Groups(ctx context.Context) ([]metav1.APIGroup, error) {
	var list metav1.APIGroupList
	err := retryRead(ctx, func() error { return c.do(ctx, c.firstTimeout, c.rest.Get().AbsPath("/apis"), &list) })
	return list.Groups, err
}

// Resources lists the resources of one group version.
func (c *Client) Resources(ctx context.Context, groupVersion string) ([]metav1.APIResource, error) {
	var list metav1.APIResourceList
	err := retryRead(ctx, func() error { return c.do(ctx, c.timeout, c.rest.Get().AbsPath("/apis", groupVersion), &list) })
	return list.APIResources, err
}

// Get reads one object into out.
func (c *Client) Get(ctx context.Context, r Resource, namespace, name string, out any) error {
	return retryRead(ctx, func() error { return c.do(ctx, c.timeout, c.rest.Get().AbsPath(r.path(namespace, name)), out) })
}

// Log streams the end of a container's log, each line with its time.
func (c *Client) Log(ctx context.Context, namespace, pod, container string, lines int, follow bool) (io.ReadCloser, error) {
	return c.rest.Get().AbsPath(Pods.path(namespace, pod, "log")).
		Param("container", container).Param("timestamps", "true").
		Param("tailLines", strconv.Itoa(lines)).Param("follow", strconv.FormatBool(follow)).Stream(ctx)
}

func (c *Client) do(ctx context.Context, timeout time.Duration, request *rest.Request, out any) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	defer c.noticeIfSlow(ctx)()
	result := request.SetHeader("Accept", runtime.ContentTypeJSON).Do(ctx)
	if err := result.Error(); err != nil || out == nil {
		return err
	}
	data, _ := result.Raw()
	return json.Unmarshal(data, out)
}
