package fleet

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"golang.org/x/sync/errgroup"
)

// The kinds of schedule. That of maintenance is for a whole lake, and bears the name of its first pipeline.
const (
	KindSync     = "sync"
	KindMaintain = "maintain"
)

// Name identifies a schedule within its queue.
type Name struct {
	Pipeline string `json:"pipeline"`
	Kind     string `json:"kind"`
}

func (n Name) compare(other Name) int {
	return cmp.Or(cmp.Compare(other.Kind, n.Kind), cmp.Compare(n.Pipeline, other.Pipeline))
}

// Entry describes a schedule.
type Entry struct {
	Name
	Every, StallTimeout time.Duration
}

// Change says what was done to a schedule: "created", "updated" or "removed".
type Change struct {
	Name
	Action       string  `json:"action"`
	EverySeconds float64 `json:"every_seconds,omitempty"`
}

// callsAtOnce keeps a large fleet quick without flooding the server.
const callsAtOnce = 8

// Schedule makes or updates the entries' schedules, and removes those others of the queue for which obsolete is true.
// A schedule that somebody has paused stays so. It returns what it has done, also with an error.
func (c *Client) Schedule(ctx context.Context, entries []Entry, obsolete func(Name) bool, known []Name) ([]Change, error) {
	existing, err := c.schedules(ctx, known)
	if err != nil {
		return nil, err
	}
	existing = slices.DeleteFunc(existing, func(n Name) bool {
		return !obsolete(n) || slices.ContainsFunc(entries, func(e Entry) bool { return e.Name == n })
	})
	changes := make([]Change, len(entries)+len(existing))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(callsAtOnce)
	for i, e := range entries {
		group.Go(func() error {
			// Equal shares of the interval keep the pipelines from all starting at once.
			action, err := c.put(ctx, e, (e.Every / time.Duration(len(entries)) * time.Duration(i)).Truncate(time.Second))
			if err == nil {
				changes[i] = Change{Name: e.Name, Action: action, EverySeconds: e.Every.Seconds()}
			}
			return c.explain(err)
		})
	}
	for i, name := range existing {
		group.Go(func() error {
			err := c.handle(ctx, name).Delete(ctx)
			if err == nil {
				changes[len(entries)+i] = Change{Name: name, Action: "removed"}
			} else if isMissing(err) {
				return nil
			}
			return c.explain(err)
		})
	}
	err = group.Wait()
	changes = slices.DeleteFunc(changes, func(change Change) bool { return change.Action == "" })
	slices.SortFunc(changes, func(a, b Change) int { return a.compare(b.Name) })
	return changes, err
}

func (c *Client) handle(ctx context.Context, name Name) client.ScheduleHandle {
	return c.temporal.ScheduleClient().GetHandle(ctx, c.id(name.Kind, name.Pipeline))
}

func isMissing(err error) bool {
	_, missing := errors.AsType[*serviceerror.NotFound](err)
	return missing
}

func (c *Client) put(ctx context.Context, e Entry, offset time.Duration) (action string, err error) {
	id := c.id(e.Kind, e.Pipeline)
	spec := client.ScheduleSpec{Intervals: []client.ScheduleIntervalSpec{{Every: e.Every, Offset: offset}}}
	start := &client.ScheduleWorkflowAction{
		ID: id, Workflow: map[string]string{KindSync: syncName, KindMaintain: maintainName}[e.Kind], TaskQueue: c.queue,
		Args: []any{request{Pipeline: e.Pipeline, Silence: silence(e.StallTimeout)}},
	}
	// One run makes up for any number that were missed, so none is queued.
	policy := client.SchedulePolicies{Overlap: enums.SCHEDULE_OVERLAP_POLICY_SKIP, CatchupWindow: max(e.Every, 10*time.Second)}
	_, err = c.temporal.ScheduleClient().Create(ctx, client.ScheduleOptions{
		ID: id, Spec: spec, Action: start, Overlap: policy.Overlap, CatchupWindow: policy.CatchupWindow,
	})
	if !errors.Is(err, temporal.ErrScheduleAlreadyRunning) {
		return "created", err
	}
	return "updated", c.handle(ctx, e.Name).Update(ctx, client.ScheduleUpdateOptions{
		DoUpdate: func(old client.ScheduleUpdateInput) (*client.ScheduleUpdate, error) {
			updated := client.Schedule{Action: start, Spec: &spec, Policy: &policy, State: old.Description.Schedule.State}
			return &client.ScheduleUpdate{Schedule: &updated}, nil
		},
	})
}

// schedules lists those of the queue. Temporal's list lags a little, so the known ones are added, whether they exist or not.
func (c *Client) schedules(ctx context.Context, known []Name) ([]Name, error) {
	names := slices.Clone(known)
	list, err := c.temporal.ScheduleClient().List(ctx, client.ScheduleListOptions{PageSize: 1000})
	for err == nil && list.HasNext() {
		var entry *client.ScheduleListEntry
		if entry, err = list.Next(); err != nil {
			break
		}
		if parts := strings.Split(entry.ID, "/"); len(parts) == 3 && parts[0] == c.queue && (parts[1] == KindSync || parts[1] == KindMaintain) {
			names = append(names, Name{Pipeline: parts[2], Kind: parts[1]})
		}
	}
	slices.SortFunc(names, Name.compare)
	return slices.Compact(names), c.explain(err)
}
