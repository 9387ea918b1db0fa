package sandbox

import (
	"context"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const passEvery = 200 * time.Millisecond

// cachedClient reads from watches that last as long as the test, and so holds nothing of an earlier one.
func (c Cluster) cachedClient(only map[client.Object]cache.ByObject) client.Client {
	watches, err := cache.New(c.Config, cache.Options{ByObject: only})
	Must(c.T, err)
	cached, err := client.New(c.Config, client.Options{Cache: &client.CacheOptions{Reader: watches}})
	Must(c.T, err)
	ctx, stop := context.WithCancel(context.Background())
	c.T.Cleanup(stop)
	go watches.Start(ctx) //nolint:errcheck // a failure shows in every read
	return cached
}

// repeat runs a stand-in until the test ends. Its errors go to the plane's logs.
func (c Cluster) repeat(passes ...func(context.Context) error) {
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			for _, pass := range passes {
				if err := pass(ctx); err != nil {
					fmt.Fprintln(&c.standInLog, time.Now().Format(time.StampMilli), err)
				}
			}
		}, passEvery)
	})
	c.T.Cleanup(func() {
		stop()
		running.Wait()
	})
}
