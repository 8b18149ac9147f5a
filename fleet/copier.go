package fleet

import (
	"cmp"
	"context"
	"crypto/rand"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/loader"
)

// Copier returns what has the queue's workers copy the ranges of a pipeline.
func (c *Client) Copier(cfg loader.Config) loader.Copier {
	return copier{c, cmp.Or(cfg.Name, "default"), silence(cfg.StallTimeout)}
}

// silence leaves room for a few heartbeats.
func silence(stallTimeout time.Duration) time.Duration {
	return max(cmp.Or(stallTimeout, time.Minute), 3*heartbeatEvery)
}

type copier struct {
	*Client
	pipeline string
	silence  time.Duration
}

// Copy runs one workflow. Temporal accepts the result of only one attempt, so the files of a late one are never added.
func (c copier) Copy(ctx context.Context, job []byte, report func(bytes, rows int64)) ([]byte, error) {
	call, cancel := context.WithTimeout(ctx, c.silence)
	defer cancel()
	run, err := c.temporal.ExecuteWorkflow(call, client.StartWorkflowOptions{ID: c.id("copy", c.pipeline) + "/" + rand.Text(), TaskQueue: c.queue},
		copyName, request{Pipeline: c.pipeline, Silence: c.silence, Job: job})
	if err != nil {
		return nil, c.explain(err)
	}
	waiting, stop := context.WithCancelCause(ctx)
	watched := make(chan struct{})
	go func() {
		defer close(watched)
		stop(c.watch(waiting, run, report))
	}()
	var result outcome
	err = run.Get(waiting, &result)
	given := context.Cause(waiting)
	stop(nil)
	<-watched
	if failed, ok := outcomeOf(err); ok {
		return nil, fault.New(failed.Exit, failed.Code, "%s: %s", cmp.Or(failed.Worker, "the copy failed"), failed.Message).
			WithHint("%s", failed.Hint)
	}
	if err != nil {
		// Its activity ends at the next heartbeat. If this fails too, it ends with the snapshot.
		ending, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
		defer cancel()
		_ = c.temporal.TerminateWorkflow(ending, run.GetID(), run.GetRunID(), "the run has ended")
		return nil, cmp.Or(given, c.explain(err))
	}
	return result.Result, nil
}

// watch passes on the heartbeats of a workflow's activity. It returns an error if nobody will ever run that.
func (c copier) watch(ctx context.Context, run client.WorkflowRun, report func(bytes, rows int64)) error {
	ticker := time.NewTicker(heartbeatEvery)
	defer ticker.Stop()
	attended := time.Now()
	var told bool
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		started, at, err := c.look(ctx, run)
		if started {
			attended = time.Now()
			report(at.Bytes, at.Rows)
			continue
		}
		if !told && time.Since(attended) > 5*time.Second {
			told = true
			c.log.Info("waiting for a worker", "queue", c.queue)
		}
		if time.Since(attended) < c.silence {
			continue
		}
		if err != nil {
			return err
		}
		workers, err := c.workers(ctx)
		if err != nil || len(workers) == 0 {
			return cmp.Or(err, c.noWorker())
		}
		attended = time.Now() // They are busy.
	}
}

func (c *Client) noWorker() error {
	return fault.New(fault.Retry, fault.WorkerMissing, "no worker serves queue %s of namespace %s", c.queue, c.namespace).
		WithHint("start %s with the same configuration", term.Worker.With(term.Temporal.Is(c.address)))
}

func (c copier) look(ctx context.Context, run client.WorkflowRun) (started bool, at progress, err error) {
	call, cancel := context.WithTimeout(ctx, min(callTimeout, c.silence))
	defer cancel()
	described, err := c.temporal.DescribeWorkflow(call, run.GetID(), run.GetRunID())
	if err != nil {
		return false, at, c.explain(err)
	}
	for _, activity := range described.RawResponse.GetPendingActivities() {
		started = activity.GetState() == enums.PENDING_ACTIVITY_STATE_STARTED
		_ = converter.GetDefaultDataConverter().FromPayloads(activity.GetHeartbeatDetails(), &at) // There may be none yet.
	}
	return started, at, nil
}

// id names a schedule, and starts the names of workflows.
func (c *Client) id(kind, pipeline string) string { return c.queue + "/" + kind + "/" + pipeline }
