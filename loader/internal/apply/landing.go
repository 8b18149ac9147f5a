package apply

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/diff"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// landing is the way of some copied rows into their lake table. The zero value changes nothing.
type landing struct {
	// replace has all of the table's rows go, and else difference, unless it is nil, says which do.
	replace    bool
	difference *diff.Difference
	// added holds the files that the table gets, and rows those that it was made from.
	added, rows []lake.File
}

// land takes the files with all rows that a table is to have, or with those of its increment.
func land(ctx context.Context, s tableCommit, rows []lake.File) (l landing, err error) {
	t := s.table
	l.rows = rows
	increment := s.pending.Increment
	switch {
	case t.Held == nil:
		l.added = rows
		return l, nil
	case increment != nil && increment.Keys == nil:
		s.pending.noteDifference(t, diff.Difference{Added: lake.CountRows(rows), Inserted: lake.CountRows(rows)})
		return l, l.addAll(ctx, s)
	case t.Create:
		err = l.restamp(ctx, s)
	case increment == nil && !t.SyncedAt && s.applier.Lake.TempRoom() < diff.RoomFor(2*lake.CountRows(rows)):
		s.applier.Journal.Warn("%s gets new files, because TMPDIR has no room to compare its copy with the old ones", t.Source)
		return l, l.replaceAll(ctx, s)
	default:
		err = l.compare(ctx, s)
	}
	if !lake.IsDamage(err) {
		return l, err
	}
	if increment != nil {
		return l, t.CopyAgain(plan.Diverged, "its lake table could not be read")
	}
	return l, l.replaceAll(ctx, s)
}

// comparison is that of the copied rows with some that a lake table holds.
func (l *landing) comparison(ctx context.Context, w lake.Workspace, s tableCommit, held diff.Held) (c diff.Comparison, err error) {
	t := s.table
	table := t.Lake()
	c = diff.Comparison{Columns: table.Columns, Copied: diff.Files(table, l.rows)}
	for column, value := range held.Values {
		if value == "" {
			c.Ignored = append(c.Ignored, column)
		}
	}
	if key := t.UniqueColumns(); !slices.ContainsFunc(key, func(column int) bool { return held.Values[column] == "" }) {
		c.Key = key
	}
	if t.SoftDelete {
		c.Live = lake.StagedColumn(len(table.Columns)-1) + " IS NULL"
	}
	c.Held, err = held.Side(ctx, w, table, c.Key, s.pending.Increment.Scope())
	return c, err
}

func (l *landing) find(ctx context.Context, w lake.Workspace, s tableCommit, held diff.Held) (*diff.Difference, error) {
	c, err := l.comparison(ctx, w, s, held)
	if err != nil {
		return nil, err
	}
	return c.Find(ctx, w)
}

// compare leaves the rows that are equal where they are, unless most of the table goes.
func (l *landing) compare(ctx context.Context, s tableCommit) (err error) {
	t := s.table
	w := s.applier.Lake.Workspace()
	if l.difference, err = l.find(ctx, w, s, t.Compared()); err != nil {
		return err
	}
	d := l.difference
	s.pending.noteDifference(t, *d)
	stampsStay := t.SyncedAt && !t.GainsStamp && d.Equal > 0
	switch {
	case t.Rewrite && stampsStay:
		l.replace = true
		return l.restamp(ctx, s)
	case t.Rewrite, s.pending.Increment == nil && d.Removed > d.Equal && !stampsStay:
		return l.replaceAll(ctx, s)
	case d.Equal == 0:
		return l.addAll(ctx, s)
	}
	table := s.lake()
	queries, err := d.SelectAdded(ctx, w, lake.SelectAs(table, diff.Column))
	if err == nil {
		l.added, err = w.WriteQueries(ctx, table, queries)
	}
	return err
}

func (l *landing) replaceAll(ctx context.Context, s tableCommit) error {
	l.replace = !s.table.Create
	s.pending.differs = true
	return l.addAll(ctx, s)
}

// smallFileBytes is the size below which several drafts are worth joining.
const smallFileBytes = 4 << 20

func (l *landing) addAll(ctx context.Context, s tableCommit) (err error) {
	table := s.lake()
	if len(l.rows) < 2 || lake.CountBytes(l.rows) > smallFileBytes {
		l.added, err = s.applier.Lake.Adopt(ctx, table, l.rows)
	} else {
		l.added, err = s.applier.Lake.WriteQuery(ctx, table, lake.SelectAs(table, table.Ref)+" "+diff.FromFiles(table, l.rows))
	}
	return err
}

// restamp writes all rows anew. Those that are equal keep their stamps.
func (l *landing) restamp(ctx context.Context, s tableCommit) error {
	w := s.applier.Lake.Workspace()
	held := s.table.Compared()
	held.Turn = "t." + state.SyncedAtColumn
	c, err := l.comparison(ctx, w, s, held)
	if err == nil {
		l.added, err = c.Restamp(ctx, w, s.lake())
	}
	return err
}

// remove deletes the rows that go. The table has its name and its columns by now.
func (l *landing) remove(ctx context.Context, tx *lake.Tx, s tableCommit) error {
	table := s.lake()
	if l.replace {
		return tx.Remove(ctx, table, nil)
	}
	if l.difference == nil {
		return nil
	}
	err := removeRows(ctx, tx, table, l.difference)
	if !errors.Is(err, lake.ErrDiverged) {
		return err
	}
	// A compaction has given some of them other ids. None can while the transaction lasts.
	left, err := l.find(ctx, tx.Workspace(), s, diff.AsIs(table, "true"))
	if err != nil {
		return err
	}
	defer left.Drop(ctx)
	return cmp.Or(lake.ExpectRows(left.Added, l.difference.Added), removeRows(ctx, tx, table, left))
}

func removeRows(ctx context.Context, tx *lake.Tx, t lake.Table, d *diff.Difference) error {
	if d.Removed == 0 {
		return nil
	}
	tx.MayScan(t, d.Removed)
	picked, err := tx.PickIDs(ctx, d.RemovedIDs(), lake.AllRows(t))
	if err != nil {
		return err
	}
	deleted, err := picked.Delete(ctx)
	if err != nil {
		return err
	}
	return lake.ExpectRows(deleted, d.Removed)
}

// discard removes the files that no commit was asked to add.
func (l *landing) discard(ctx context.Context, from *lake.Lake) {
	l.difference.Drop(ctx)
	added := make(map[string]bool, len(l.added))
	for _, file := range l.added {
		added[file.Path] = true
	}
	from.Discard(slices.DeleteFunc(slices.Clone(l.rows), func(file lake.File) bool { return added[file.Path] }))
	*l = landing{}
}
