package write

import (
	"context"
	"fmt"
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/progress"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
)

// queue waits for someone else's claim to end.
type queue struct {
	subject Subject
	client  *kube.Client
	report  *progress.Reporter
}

// AwaitUnclaimed waits while another run changes a subject, whose state would be misjudged half-way. It writes nothing.
// lapsed is true if the holder went away without releasing its claim.
func AwaitUnclaimed(ctx context.Context, client *kube.Client, report *progress.Reporter, subject Subject) (lapsed bool, err error) {
	_, holder, err := queue{subject, client, report}.wait(ctx, "")
	return holder != nil, err
}

// wait returns the anchor once it is free or ours, with the claim on it if that has lapsed.
func (q queue) wait(ctx context.Context, ourID string) (anchor kube.Object, lapsed *record.Claim, err error) {
	var last record.Claim
	var unchangedSince time.Time
	for {
		var holder *record.Claim
		err = kube.Persist(ctx, q.report, func() (err error) {
			anchor, holder, err = q.subject.read(ctx, q.client)
			return err
		})
		if err != nil {
			return anchor, nil, fmt.Errorf("cannot claim %s: %w", q.subject.title, err)
		}
		ours := holder != nil && ourID != "" && holder.ID == ourID
		if holder == nil || ours {
			q.report.Position.Queue = nil
			return anchor, nil, nil
		}
		if !holder.Expires.Equal(last.Expires) || unchangedSince.IsZero() {
			unchangedSince = time.Now()
		}
		// A claim that is not renewed lapses, whatever time it names.
		if q.client.Now().After(holder.Expires) || time.Since(unchangedSince) > claimLife {
			q.report.Position.Queue = nil
			return anchor, holder, nil
		}
		if holder.ID != last.ID {
			behind := &progress.Queue{Holder: holder.String(), Subject: q.subject.title, Machine: holder.Machine.Name}
			q.report.Step("Waiting for %s", behind)
			q.report.Position.Queue = behind
		}
		last = *holder
		if !kube.Sleep(ctx, askEvery) {
			return anchor, nil, ctx.Err()
		}
	}
}
