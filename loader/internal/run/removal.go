package run

import (
	"context"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// fencedByRemoval reports whether a run has failed after a command that takes no lock at the source has removed a table,
// rows or files. The run has met the fence, or missed such a file, and may start over as after a lost connection. If another
// run has come as well, it meets that one's lock.
func (r *runner) fencedByRemoval(ctx context.Context, err error) bool {
	l := r.connector.Lake()
	if err == nil || fault.Transient(err) || l == nil || !r.connector.HasLocked {
		return false
	}
	known := r.progress.state
	now := state.New(known.Pipeline())
	return now.Read(ctx, l) == nil && now.Head.ID == known.Head.ID && now.Head.Removals > known.Head.Removals
}
