package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/loader/internal/extract"
	"github.com/lakeferry/lakeferry/loader/internal/journal"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
)

// Stream stages the changes of a round's tables, from whichever feed of its reader they come.
type Stream struct {
	Reader *cdc.Reader
	// Staged is the end of the last whole transaction that has been staged.
	Staged cdc.LSN
	Task   *journal.Task

	applier *Applier
	work    *Work
	// tables holds the plan for each of the reader's tables.
	tables []*plan.Table
	// hold keeps all changes for the last commit. It is set when a streamed table is replaced or reshaped, which can
	// happen only at the target LSN: a commit before it would show that table at another position than the rest.
	// Nor may rows with a new enum label be committed before the record that would notice its rename, nor rows
	// that may yet turn out to share a key. And the slot must not pass an update of a publication that no record has noted.
	hold bool
}

// NewStream starts at the lake's position.
func (a *Applier) NewStream(ctx context.Context, w *Work) *Stream {
	s := &Stream{Reader: a.Replication.NewReader(ctx), Staged: a.State.Head.Position, applier: a, work: w}
	s.Reader.BatchBytes = a.Options.BatchBytes
	for _, t := range w.Plan.Tables {
		if changes, ok := t.Changes(); ok && w.Of(t).Progress != Committed {
			s.tables = append(s.tables, t)
			s.Reader.Tables = append(s.Reader.Tables, changes)
		}
		if t.Before != nil && t.Before.Streamed() && (t.Copies() || t.Reshaped() || t.LearnsNames() || t.Rekeyed || t.Republished) {
			s.hold = true
		}
	}
	s.Task = a.Journal.Begin(journal.CatchUp, "", s.left())
	return s
}

// left counts the bytes of log up to the target LSN.
func (s *Stream) left() int64 { return max(int64(s.work.Goal.LSN)-int64(s.Staged), 0) }

// Table returns the plan for one of the reader's tables.
func (s *Stream) Table(index int) *plan.Table { return s.tables[index] }

// Consume stages a feed's batches until it ends. It calls between whenever all that is staged is whole transactions,
// which may then be committed. A transaction that is larger than memory comes in several batches.
func (s *Stream) Consume(ctx context.Context, feed cdc.Feed, between func() error) error {
	for {
		batch, err := feed.Next(ctx)
		if err == io.EOF { //nolint:errorlint // a broken connection may wrap it
			return nil
		}
		if err != nil {
			return err
		}
		whole := batch.End != 0
		if err := s.stage(ctx, batch); err != nil {
			return err
		}
		if whole {
			if err := between(); err != nil {
				return err
			}
		}
	}
}

// stage moves a batch into the targets of its tables, and releases it.
func (s *Stream) stage(ctx context.Context, batch *cdc.Batch) error {
	defer s.applier.Journal.Time("stage")()
	defer batch.Release()
	var rows int64
	for _, changes := range batch.Tables {
		t := s.tables[changes.Table]
		err := s.stageTable(ctx, t, batch.End, changes)
		if stale, ok := errors.AsType[*cdc.ResyncError](err); ok {
			s.applier.Journal.Warn("%s is copied again, because %s", t.Source, stale.Reason)
			return t.CopyAgain(plan.Unmergeable, stale.Reason)
		}
		if err != nil {
			return fmt.Errorf("changes to %s: %w", t.Source, err)
		}
		s.work.Of(t).counts.Add(journal.Counts{Inserted: changes.Inserted, Updated: changes.Updated, Deleted: changes.Deleted})
		rows += changes.Inserted + changes.Updated + changes.Deleted
	}
	left := s.left()
	if batch.End != 0 {
		s.Staged = batch.End
		if batch.Last.At > s.work.lastCommit.At {
			s.work.lastCommit = batch.Last
		}
	}
	s.Task.Add(left-s.left(), rows)
	return nil
}

// stageTable takes one table's part of a batch. end is the batch's, and 0 for a piece of a transaction.
func (s *Stream) stageTable(ctx context.Context, t *plan.Table, end cdc.LSN, changes *cdc.Changes) error {
	goal := s.work.Goal
	p := s.work.Of(t)
	unfit := extract.NewUnfitHandler(s.applier.Session, s.applier.Options.Unfit, t, cmp.Or(goal.LSN, end, s.Staged))
	defer func() { p.originals = append(p.originals, unfit.Staged...) }()
	if err := s.compute(ctx, t, changes); err != nil {
		return err
	}
	if err := s.filter(ctx, t, changes); err != nil {
		return err
	}
	p.changed = true
	b := tableBatch{
		session: s.applier.Session, table: t, changes: changes, onUnfit: unfit.Func(ctx), goal: goal,
		truncatedAt: s.work.stamp(changes.TruncatedIn.Visible(), changes.TruncatedIn.Clock()),
	}
	for _, target := range p.targetsOf(t) {
		if err := target.stage(ctx, b); err != nil {
			return err
		}
	}
	return unfit.Flush(ctx)
}

// compute has the source fill in the generated columns that it has not sent.
func (s *Stream) compute(ctx context.Context, t *plan.Table, changes *cdc.Changes) error {
	return changes.Compute(func(column, rows int, inputs [][][]byte, binary bool) ([][]byte, error) {
		side, err := s.applier.Source.Side(ctx)
		if err != nil {
			return nil, err
		}
		values, err := t.Generators[column].Values(ctx, side, rows, inputs, binary)
		switch code := pg.Code(err); {
		case err == nil:
			return values, nil
		case code != "" && !fault.Transient(err) && !t.Copies():
			// The server's message may quote a hidden value.
			return nil, &cdc.ResyncError{Reason: "Postgres failed to compute a generated column (SQLSTATE " + code + ")"}
		}
		return nil, &source.TableError{OID: t.Source.OID, Err: err}
	})
}

// filter takes out the changed rows that do not meet the table's filter. A partial copy takes only keys, and filters
// the rows as it reads them again.
func (s *Stream) filter(ctx context.Context, t *plan.Table, changes *cdc.Changes) error {
	if t.Filter == "" || t.Phase == plan.Resuming {
		return nil
	}
	side, err := s.applier.Source.Side(ctx)
	if err != nil {
		return err
	}
	return changes.Filter(func(rows int, columns [][][]byte) ([]int32, error) {
		passing, err := t.Predicate.Passing(ctx, side, rows, columns)
		if err != nil {
			return nil, &source.TableError{OID: t.Source.OID, Err: err}
		}
		return passing, nil
	})
}
