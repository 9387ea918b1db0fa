package e2e

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/kubectl-machine/kubectl-machine/test/sandbox"
)

// watchEtcd writes to a control plane's etcd until the test ends.
// It fails the test if a write that was acknowledged is then missing, or if a majority of the voters was ever without power.
func watchEtcd(t *testing.T, etcd *sandbox.Etcd) {
	ctx, stop := context.WithCancel(context.Background())
	written := make(chan []string)
	go func() { written <- writeUntilDone(ctx, etcd) }()
	t.Cleanup(func() {
		stop()
		acknowledged := <-written
		expect(t, len(acknowledged) > 0, "etcd acknowledged no write")
		stored := storedKeys(t, etcd)
		lost := slices.DeleteFunc(slices.Clone(acknowledged), func(key string) bool { return stored[key] })
		expect(t, len(lost) == 0, "of %d acknowledged writes, these are lost: %v", len(acknowledged), lost)
		expect(t, len(etcd.Outages()) == 0, "etcd lost its majority: %v", etcd.Outages())
		t.Logf("all %d acknowledged writes are stored", len(acknowledged)-len(lost))
	})
}

func writeUntilDone(ctx context.Context, etcd *sandbox.Etcd) (acknowledged []string) {
	for n := 0; ctx.Err() == nil; n++ {
		key := fmt.Sprint("write-", n)
		err := etcd.Ask(ctx, "", func(ctx context.Context, c *clientv3.Client) error {
			_, err := c.Put(ctx, key, "")
			return err
		})
		if err == nil {
			acknowledged = append(acknowledged, key)
		}
		time.Sleep(50 * time.Millisecond)
	}
	return acknowledged
}

func storedKeys(t *testing.T, etcd *sandbox.Etcd) map[string]bool {
	stored := map[string]bool{}
	sandbox.Eventually(t, "etcd gives its keys", func() bool {
		return nil == etcd.Ask(context.Background(), "", func(ctx context.Context, c *clientv3.Client) error {
			reply, err := c.Get(ctx, "write-", clientv3.WithPrefix())
			if err != nil {
				return err
			}
			for _, pair := range reply.Kvs {
				stored[string(pair.Key)] = true
			}
			return nil
		})
	})
	return stored
}

// hasVoters checks that etcd itself lists a healthy voter on each of these Nodes, and no other member.
func hasVoters(t *testing.T, etcd *sandbox.Etcd, nodes []string) {
	t.Helper()
	members, err := etcd.Members(t.Context())
	sandbox.Must(t, err)
	expect(t, len(members) == len(nodes), "%v should hold %v", nodes, members)
	for _, m := range members {
		expect(t, m.Healthy && !m.Learner && slices.Contains(nodes, m.Node), "%v is no healthy voter on one of %v", m, nodes)
	}
}
