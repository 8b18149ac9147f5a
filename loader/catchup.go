package loader

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
)

// catchUp reads the changes up to the finish line, makes the last commit, and only then moves the slot.
func (r *round) catchUp(ctx context.Context) error {
	if !r.fresh {
		if err := r.readChanges(ctx); err != nil {
			return err
		}
	}
	if r.atLine == nil {
		r.releaseSnapshot(ctx)
	}
	if err := r.commitLast(ctx); err != nil || r.fresh {
		return err
	}
	if err := r.advance(ctx, r.slot(), r.line); err != nil {
		return err
	}
	if err := r.compact(ctx, r.current.Tables); err != nil {
		return err
	}
	return r.removeDead(ctx)
}

func (r *round) advance(ctx context.Context, slot cdc.Slot, to cdc.LSN) error {
	defer r.journal.time("move slot")()
	return slot.Advance(ctx, to)
}

// stream is a round's way from the lake's position to the finish line.
type stream struct {
	*round
	reader *cdc.Reader
	// streamed holds the plan for each of the reader's tables.
	streamed []*plan.Table
	// hold keeps all changes for the last commit. It is set when a streamed table is replaced or reshaped, which can
	// happen only at the finish line: a commit before it would show that table at another position than the rest.
	// Nor may rows with a new enum label be committed before the record that would notice its rename.
	hold     bool
	progress *task
	// reached is the end of the last batch that was staged.
	reached cdc.LSN
}

// markBytes is more than the log record of a finish line takes. No window ends inside it.
const markBytes = 1 << 10

func (r *round) readChanges(ctx context.Context) error {
	s := r.newStream(ctx)
	defer s.dropFork(ctx)
	s.reader.BatchBytes += s.reader.BatchBytes / 2 // see read
	for pace := r.newPace(s.hold); s.reached < r.line; {
		window, began := cdc.Window{From: s.reached, To: s.reached + pace.size}, time.Now()
		if window.To+markBytes >= r.line {
			window.To, window.Marked = r.line, r.snapshot == nil && !r.server.Standby
		}
		if err := s.read(ctx, window); err != nil {
			return err
		}
		if s.reached < r.line {
			if err := s.moveOn(ctx); err != nil {
				return err
			}
			if !pace.next(time.Since(began), time.Now()) {
				return errTimeUp
			}
		}
	}
	s.progress.finish()
	return nil
}

// newReader returns a reader without tables.
func (r *run) newReader(ctx context.Context) *cdc.Reader {
	return &cdc.Reader{
		Slot: r.slot(), Publications: r.publicationNames(), BatchBytes: r.cfg.batchBytes,
		Encoding: r.encoding.Name(), Text: func() arrowconv.Options { return r.encoding.Options(ctx) },
	}
}

func (r *round) newStream(ctx context.Context) *stream {
	s := &stream{round: r, reader: r.newReader(ctx), reached: r.state.Head.Position}
	for _, t := range r.current.Tables {
		if changes, ok := t.Changes(); ok && !r.pendingOf(t).committed {
			s.streamed, s.reader.Tables = append(s.streamed, t), append(s.reader.Tables, changes)
		}
	}
	s.hold = slices.ContainsFunc(r.current.Tables, func(t *plan.Table) bool {
		return t.Before != nil && t.Before.Streamed() && (t.Copies() || t.Reshaped() || t.LearnsNames())
	})
	s.progress = r.journal.begin(TaskCatchUp, "", int64(r.line-s.reached))
	return s
}

// moveOn prepares the reader's slot for the next window. While changes are held, the pipeline's own slot must stay
// where it is, so a temporary copy moves instead.
func (s *stream) moveOn(ctx context.Context) error {
	if s.hold && !s.reader.Slot.Temporary {
		fork, err := s.slot().Fork(ctx, s.temporarySlotName())
		if err != nil {
			return err
		}
		s.reader.Slot = fork
	}
	return s.advance(ctx, s.reader.Slot, s.reached)
}

func (s *stream) dropFork(ctx context.Context) {
	if s.reader.Slot.Temporary {
		_ = s.reader.Slot.Drop(ctx) // it ends with the session anyway
	}
}

// read decodes the next batch while the one before is committed, but not while that is still in memory. So a batch can
// be larger than a follower's, which saves commits: each scans the keys of its tables and rewrites their delete files.
func (s *stream) read(ctx context.Context, window cdc.Window) error {
	defer s.journal.time("read changes")()
	feed := s.reader.Peek(ctx, window)
	defer feed.Close(ctx)
	for {
		batch, err := feed.Next(ctx)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if stale, ok := errors.AsType[*cdc.StaleError](err); ok {
			return s.markStale(s.streamed[stale.Table], plan.Unmergeable, stale.Reason)
		}
		if err == nil {
			err = s.take(ctx, batch)
		}
		if err != nil {
			return err
		}
	}
}

// take stages a batch, and commits all that is staged if the batch ends between two transactions.
func (s *stream) take(ctx context.Context, batch *cdc.Batch) error {
	end, last := batch.End, batch.Last
	rows, err := s.stageBatch(ctx, batch)
	if err != nil || end == 0 {
		s.progress.add(0, rows)
		return err
	}
	s.progress.add(int64(min(end, s.line)-s.reached), rows)
	if s.note(end, last); s.hold || end >= s.line {
		return nil
	}
	s.journal.log.Info("merging", "position", end.String())
	return s.commitMerges(ctx, end)
}

// note records that all up to a position is staged.
func (s *stream) note(end cdc.LSN, last cdc.Commit) {
	if s.reached = end; last.At > s.witness.At {
		s.witness = last
	}
}
