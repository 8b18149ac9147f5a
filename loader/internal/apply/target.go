package apply

import (
	"context"
	"fmt"
	"time"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/history"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
	"github.com/lakeferry/lakeferry/loader/internal/session"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// target is one of the things in the lake that follow a source table. It gathers the table's changes until a commit.
//
// A commit calls prepare on all targets, collapse on all, and then within its transaction shape on all, and fill on all.
// The transaction may be replayed, so those two change nothing outside it.
type target interface {
	// stage takes the table's part of a batch. The batch is released afterwards.
	stage(ctx context.Context, b tableBatch) error
	// full reports whether a further batch would cost the commit another DELETE.
	full() bool
	// bytes is the size of the batches.
	bytes() int64
	// prepare does the long work that needs no transaction.
	prepare(ctx context.Context, s tableCommit) error
	// collapse makes one change of the batches, and writes its rows. It may run beside that of other targets.
	collapse(ctx context.Context, s tableCommit) error
	// shape makes or alters the target's lake table.
	shape(ctx context.Context, tx *lake.Tx, s tableCommit) error
	// fill applies the copy and the changes.
	fill(ctx context.Context, tx *lake.Tx, s tableCommit) error
	// discard frees what is staged, whether it was committed or not.
	discard(ctx context.Context) error
}

// mainTarget is the target that has the table's name and rows. It decides the format of the copy's files.
type mainTarget interface {
	target
	// admitCopy waits until there is memory for one more call of writeCopy.
	admitCopy(ctx context.Context, l *lake.Lake) (done func(), err error)
	writeCopy(ctx context.Context, l *lake.Lake, t lake.Table, records array.RecordReader) ([]lake.File, error)
}

func newMainTarget(t *plan.Table) mainTarget {
	if t.Vortex != nil {
		return &vortexView{}
	}
	return &mirror{}
}

// newTargets lists all targets of a table, in the order in which each step takes them.
func newTargets(t *plan.Table) []target {
	targets := []target{newMainTarget(t)}
	if t.FollowsKeys() {
		targets[0] = &partialCopy{}
	}
	if t.KeepsHistory() {
		targets = append(targets, &versions{})
	}
	return targets
}

// AdmitCopy waits until there is memory to write one more range of a table's copy.
func AdmitCopy(ctx context.Context, l *lake.Lake, t *plan.Table) (done func(), err error) {
	return newMainTarget(t).admitCopy(ctx, l)
}

// WriteCopy writes a range of a table's copy to files that a commit can add or compare.
func WriteCopy(ctx context.Context, l *lake.Lake, t *plan.Table, syncedAt time.Time, records array.RecordReader) ([]lake.File, error) {
	return newMainTarget(t).writeCopy(ctx, l, forCopy(t, syncedAt), records)
}

// forCopy describes the lake table for the files of a copy, which are drafts if they may never be added.
func forCopy(t *plan.Table, syncedAt time.Time) lake.Table {
	table := t.LakeAt(syncedAt)
	table.Draft = t.Held != nil
	return table
}

// tableBatch is one table's part of a batch of changes.
type tableBatch struct {
	session *session.Session
	table   *plan.Table
	changes *cdc.Changes
	onUnfit arrowconv.UnfitFunc
	// truncatedAt dates the TRUNCATE with which the changes may begin.
	truncatedAt history.Stamp
	goal        session.Goal
}

// tableCommit is one table's part in one commit.
type tableCommit struct {
	applier *Applier
	work    *Work
	table   *plan.Table
	pending *Pending
	// records holds, by oid, the state's records that the commit stores. A target may change its table's in prepare.
	records map[uint32]*state.Record
	// syncedAt is the stamp of the rows that the commit writes.
	syncedAt time.Time
}

// lake describes the table's mirror, for writing.
func (s tableCommit) lake() lake.Table { return s.table.LakeAt(s.syncedAt) }

// copied describes the rows that the round has copied of the table.
func (s tableCommit) copied() history.Copied {
	goal := s.work.Goal
	return history.Copied{Table: forCopy(s.table, s.syncedAt), Files: s.pending.Files, At: s.work.stamp(goal.LSN, goal.After)}
}

// reshape makes one of the table's lake tables if that is new, and then carries DDL into it.
func (s tableCommit) reshape(ctx context.Context, tx *lake.Tx, table lake.Table, create bool, alter lake.Alteration, fill plan.Refill) error {
	if create {
		if err := tx.Create(ctx, table); err != nil {
			return fmt.Errorf("make its table: %w", err)
		}
	}
	if err := tx.Alter(ctx, table.Name, alter); err != nil {
		return err
	}
	return refill(ctx, tx, table, fill)
}
