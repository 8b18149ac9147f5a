package apply

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/lake/vortex"
	"github.com/lakeferry/lakeferry/loader/internal/diff"
	"github.com/lakeferry/lakeferry/loader/internal/increment"
	"github.com/lakeferry/lakeferry/loader/internal/kept"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// vortexView is the target that keeps a table as a view over Vortex files. The table's record lists the files. The view
// is replaced in the same commit as the record, so a file is in both or in neither.
type vortexView struct {
	piles
	// shown holds the files after the commit. It is nil if they stay as they are.
	shown *state.Vortex
}

func (*vortexView) admitCopy(ctx context.Context, l *lake.Lake) (func(), error) {
	return vortex.Admit(ctx, l)
}

func (*vortexView) writeCopy(ctx context.Context, l *lake.Lake, t lake.Table, records array.RecordReader) ([]lake.File, error) {
	return vortex.Write(ctx, l, t, records)
}

func (v *vortexView) stage(ctx context.Context, b tableBatch) error { return v.addRows(ctx, b) }

func (v *vortexView) prepare(ctx context.Context, s tableCommit) error {
	t := s.table
	if _, err := keepRows(ctx, s, &v.piles, kept.Vortex); err != nil {
		return err
	}
	if err := compareVortex(ctx, s); err != nil {
		return err
	}
	copied := s.pending.Progress == Copied && (t.Held == nil || s.pending.differs)
	if !copied && len(v.piles) == 0 && !t.Reshaped() {
		return nil
	}
	files, err := v.writeFiles(ctx, s)
	if err != nil {
		return err
	}
	oid := t.Source.OID
	if s.records[oid] == nil {
		s.records[oid] = new(s.applier.State.Records[oid])
	}
	v.shown = &state.Vortex{Folder: t.Folder, Files: files}
	s.records[oid].Vortex = v.shown
	return nil
}

// compareVortex counts the difference of a table's copy. No row can leave a Vortex file, so a whole copy replaces the table's
// files unless it is equal. It is then given up, and stands for an empty increment.
func compareVortex(ctx context.Context, s tableCommit) error {
	t := s.table
	p := s.pending
	l := s.applier.Lake
	if t.Held == nil {
		return nil
	}
	if rows := lake.CountRows(p.Files); p.Increment != nil {
		p.noteDifference(t, diff.Difference{Added: rows, Inserted: rows})
		return nil
	}
	// The Vortex reader's buffers lie outside DuckDB's limit, and would come on top of digests that fill it.
	if l.Engine().Scarce() && diff.RoomFor(lake.CountRows(p.Files)) > l.Engine().Memory {
		p.differs = true
		return nil
	}
	held, err := vortex.Select(ctx, l, t.Lake(), t.Before.Vortex.Files)
	if err != nil {
		return err
	}
	copied, err := vortex.Select(ctx, l, t.Lake(), p.Files)
	if err != nil {
		return err
	}
	comparison := diff.Comparison{Columns: t.LakeColumns(), Key: t.UniqueColumns(), Held: diff.Query(held), Copied: diff.Query(copied)}
	d, err := comparison.Find(ctx, l.Workspace())
	if err != nil && ctx.Err() == nil && !fault.Transient(err) {
		s.applier.Journal.Log.Info("replacing files that could not be compared", "table", t.Source.String(), "why", err.Error())
		p.differs = true
		return nil
	}
	if err != nil {
		return err
	}
	defer d.Drop(ctx)
	p.noteDifference(t, *d)
	if !p.differs {
		l.Discard(p.Files)
		p.Files = nil
		p.Increment = &increment.Increment{}
	}
	return nil
}

// writeFiles returns all files that the table has after the commit.
func (v *vortexView) writeFiles(ctx context.Context, s tableCommit) (files []lake.File, err error) {
	t := s.table
	l := s.applier.Lake
	if !t.Copies() || s.pending.Increment != nil {
		files = slices.Clone(s.applier.State.Records[t.Source.OID].Vortex.Files)
	}
	if len(t.Alter.Add)+len(t.Alter.Drop) > 0 && len(files) > 0 {
		files, err = vortex.Alter(ctx, l, t.Before.LakeColumns(), t.Lake(), files, vortex.Alteration{Alteration: t.Alter, Values: t.Backfill})
		if err != nil {
			return nil, err
		}
	}
	for _, p := range v.piles {
		if p.truncated {
			files = nil
		}
		// The changes of such a table are all inserts, so there is nothing to collapse.
		err := p.Rows(ctx, 1, func(parts []array.RecordReader) error {
			for _, records := range parts {
				written, err := vortex.Write(ctx, l, t.Lake(), records)
				if err != nil {
					return err
				}
				files = append(files, written...)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	files = slices.DeleteFunc(append(files, s.pending.Files...), func(f lake.File) bool { return f.Path == "" })
	if s.applier.Options.NoCompact {
		return files, nil
	}
	return vortex.Merge(ctx, l, t.Lake(), files)
}

func (*vortexView) collapse(context.Context, tableCommit) error { return nil }

func (*vortexView) shape(context.Context, *lake.Tx, tableCommit) error { return nil }

func (v *vortexView) fill(ctx context.Context, tx *lake.Tx, s tableCommit) error {
	if v.shown == nil {
		return nil
	}
	return vortex.Publish(ctx, tx, s.table.Lake(), v.shown.Files)
}
