package run

import (
	"context"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// fencedByRemoval reports whether a run has met the fence because a retired table was removed, which takes no lock at
// the source. The run may then start over as after a lost connection. If another run has come as well, it meets that
// one's lock.
func (r *runner) fencedByRemoval(ctx context.Context, err error) bool {
	l := r.connector.Lake()
	if fault.CodeOf(err) != fault.PipelineBusy || l == nil || !r.connector.HasLocked {
		return false
	}
	known := r.progress.state
	now := state.New(known.Pipeline())
	return now.Read(ctx, l) == nil && now.Head.ID == known.Head.ID && now.Head.Removals > known.Head.Removals
}
