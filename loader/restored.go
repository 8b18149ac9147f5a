package loader

import (
	"context"
	"slices"
	"time"

	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/internal/source"
	hist "github.com/lakeferry/lakeferry/loader/internal/history"
)

// isRestored reports whether the source is another database than the lake's, or has been taken back in time. Its oids
// and attnums may then belong to other tables and columns than the state says.
func (r *run) isRestored(ctx context.Context) (bool, error) {
	head, is := r.state.Head, r.origin()
	if head.Origin.System != is.System || head.Origin.DatabaseOID != is.DatabaseOID {
		return true, nil
	}
	if !r.resync {
		return false, nil
	}
	latest := max(head.Position, head.Ahead)
	now, err := source.Now(ctx, r.control)
	return cdc.LSN(now.Position) < latest || !r.system.Continues(head.Origin.Timeline, latest), err
}

// contradicts reports whether a table cannot be the one that the state knows under its oid. That shows a restore which
// the log no longer does.
func (r *run) contradicts(tables []source.Table) bool {
	return slices.ContainsFunc(tables, func(t source.Table) bool {
		record, known := r.state.Records[t.OID]
		return known && !record.Continues(t)
	})
}

// shiftAfter returns what to add to the positions of a new slot, so that they come after all that the histories hold.
func (r *run) shiftAfter(ctx context.Context, start cdc.LSN) (uint64, error) {
	head := r.state.Head
	var last uint64
	for _, record := range r.state.Records {
		for _, name := range record.Histories() {
			if head.Position != 0 {
				last = uint64(max(head.Position, head.Ahead)) + head.Shift
				break
			}
			// A pipeline that was destroyed has forgotten its position.
			if _, exists := r.catalog.Lookup(name); exists {
				own, err := hist.LastPosition(ctx, r.lake, name)
				if err != nil {
					return 0, err
				}
				last = max(last, own)
			}
		}
	}
	if uint64(start)+head.Shift > last {
		return head.Shift, nil
	}
	shift := last + 1 - uint64(start)
	r.journal.warn("the source's positions are lower than those in the histories, which from now on hold them plus %d", shift)
	return shift, nil
}

// stamp dates a version by a source position.
func (r *round) stamp(position cdc.LSN, at time.Time) hist.Stamp {
	return hist.Stamp{Position: uint64(position) + r.shift(), Time: at}
}

func (r *round) shift() uint64 { return max(r.state.Head.Shift, r.newShift) }
