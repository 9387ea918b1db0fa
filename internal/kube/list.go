package kube

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
)

const (
	pageSize       = 500
	watchLifetime  = time.Hour
	acceptProtobuf = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
)

// Query selects objects of one resource.
type Query struct {
	Resource
	Namespace, Labels, Fields string
	// Cached accepts a slightly stale answer, which costs the server far less.
	Cached bool
}

// Named is the field selector for one name. A list with it takes no right to get.
func Named(name string) string { return fields.OneTermEqualSelector("metadata.name", name).String() }

// List is the answer to a Query.
type List struct {
	Items           []metav1.Object
	ResourceVersion string
}

func (c *Client) request(q Query) *rest.Request {
	request := c.rest.Get().AbsPath(q.path(q.Namespace))
	if q.Labels != "" {
		request.Param("labelSelector", q.Labels)
	}
	if q.Fields != "" {
		request.Param("fieldSelector", q.Fields)
	}
	return request
}

// List reads every page.
func (c *Client) List(ctx context.Context, q Query) (List, error) {
	var list List
	err := retryRead(ctx, func() error {
		list = List{}
		for next := ""; ; {
			request := c.request(q).Param("limit", strconv.Itoa(pageSize))
			if next != "" {
				request.Param("continue", next)
			} else if q.Cached {
				request.Param("resourceVersion", "0")
			}
			items, page, err := c.page(ctx, q.Resource, request)
			if err != nil {
				return err
			}
			list.Items, list.ResourceVersion = append(list.Items, items...), page.GetResourceVersion()
			next = page.GetContinue()
			if next == "" {
				return nil
			}
		}
	})
	return list, err
}

func (c *Client) page(ctx context.Context, r Resource, request *rest.Request) ([]metav1.Object, metav1.ListInterface, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	defer c.noticeIfSlow(ctx)()
	if !r.BuiltIn() {
		result := request.SetHeader("Accept", runtime.ContentTypeJSON).Do(ctx)
		if err := result.Error(); err != nil {
			return nil, nil, err
		}
		data, _ := result.Raw()
		return decodeJSONList(r, data)
	}
	list, err := request.SetHeader("Accept", acceptProtobuf).Do(ctx).Get()
	if err != nil {
		return nil, nil, err
	}
	var items []metav1.Object
	if err := meta.EachListItem(list, func(item runtime.Object) error {
		object, err := meta.Accessor(item)
		if err == nil {
			items = append(items, trim(object))
		}
		return err
	}); err != nil {
		return nil, nil, err
	}
	page, err := meta.ListAccessor(list)
	return items, page, err
}

// Watch reports changes after resourceVersion. It returns nil only when the watch has run its full life.
func (c *Client) Watch(ctx context.Context, q Query, resourceVersion string, changed func(object metav1.Object, deleted bool)) error {
	started := time.Now()
	request := c.request(q).Param("watch", "true").Param("resourceVersion", resourceVersion).
		Param("timeoutSeconds", strconv.Itoa(int(watchLifetime.Seconds())))
	read := watchJSON
	if q.BuiltIn() {
		read = watchProtobuf
	}
	// A watch may run for long, but it has to begin in time.
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	unanswered := time.AfterFunc(c.timeout, func() { cancel(context.DeadlineExceeded) })
	defer unanswered.Stop()
	answered := c.noticeIfSlow(ctx)
	defer answered()
	begun := func() {
		unanswered.Stop()
		answered()
	}
	err := read(ctx, q.Resource, request, begun, changed)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if errors.Is(err, io.EOF) && time.Since(started) >= watchLifetime {
		return nil
	}
	return err
}

func watchProtobuf(ctx context.Context, _ Resource, request *rest.Request, begun func(), changed func(metav1.Object, bool)) error {
	watcher, err := request.SetHeader("Accept", acceptProtobuf).Watch(ctx)
	if err != nil {
		return err
	}
	defer watcher.Stop()
	begun()
	for event := range watcher.ResultChan() {
		object, ok := event.Object.(metav1.Object)
		if !ok {
			return apierrors.FromObject(event.Object)
		}
		changed(trim(object), event.Type == watch.Deleted)
	}
	return io.EOF
}

func watchJSON(ctx context.Context, r Resource, request *rest.Request, begun func(), changed func(metav1.Object, bool)) error {
	stream, err := request.SetHeader("Accept", runtime.ContentTypeJSON).Stream(ctx)
	if err != nil {
		return err
	}
	defer stream.Close()
	begun()
	for decoder := json.NewDecoder(stream); ; {
		var event struct {
			Type   watch.EventType `json:"type"`
			Object json.RawMessage `json:"object"`
		}
		if err := decoder.Decode(&event); err != nil {
			return err
		}
		if event.Type == watch.Error {
			failure := &apierrors.StatusError{}
			if err := json.Unmarshal(event.Object, &failure.ErrStatus); err != nil {
				return err
			}
			return failure
		}
		object, err := r.Decode(event.Object)
		if err != nil {
			return err
		}
		changed(object, event.Type == watch.Deleted)
	}
}
