package backlog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lakeferry/lakeferry/lake"
)

// event is something that a row of a track does to a key. It packs the batch, the phase and the row's number, so that
// events sort in the order in which they apply.
type event int64

// phase is a step of a batch.
type phase int64

const (
	// reading is a patch's look at the row that it replaces, and patching its coming as a row.
	reading phase = iota
	deleting
	inserting
	patching
)

const (
	rowBits    = 32
	batchShift = rowBits + 2
	maxBatches = 1 << (63 - batchShift)
)

func (p phase) of(batch, row int64) event { return event(batch<<batchShift | int64(p)<<rowBits | row) }

func (e event) phase() phase { return phase(e>>rowBits) & 3 }

func (e event) row() int64 { return int64(e) & (1<<rowBits - 1) }

// trackOf returns the track that has an event's row.
func (b *Backlog) trackOf(p phase) *track {
	return [...]*track{reading: &b.patches, deleting: &b.deletes, inserting: &b.inserts, patching: &b.patches}[p]
}

// collapseAcross takes out what later batches undo, and completes the rows that depend on earlier ones. It returns Absent,
// and Deletes if it has happened to stage those.
func (b *Backlog) collapseAcross(ctx context.Context) (Net, error) {
	r := &replay{backlog: b}
	deletes, err := b.eachContested(ctx, r.begin, r.apply)
	if err == nil {
		err = r.err
	}
	if err != nil || len(b.deletes.gone) > 0 {
		err = errors.Join(err, deletes.Drop(ctx))
		deletes = nil
	} else {
		b.staged = append(b.staged, deletes)
	}
	if err != nil {
		return Net{}, err
	}
	return Net{Deletes: deletes, Absent: r.absent}, b.complete(ctx, r.links)
}

// keysOf selects the events of a phase that can matter to another batch, each after its key.
func (b *Backlog) keysOf(p phase) selection {
	t := b.trackOf(p)
	adds := p >= inserting
	s := t.where(func(row int64) bool { return !adds || b.shape.EventWidth == 0 || !t.ended.has(row) })
	s.event = p.of
	switch {
	case adds:
		s.columns = b.shape.identity()
		s.extents = slices.DeleteFunc(slices.Clone(s.extents), func(e extent) bool { return e.batch >= b.lastTaking })
	case p == reading:
		s.columns = b.shape.origin()
	}
	return s
}

// eachContested finds the keys that a batch deletes or reads, and that an earlier one has an event for. For each it calls
// begin, and then apply with its events in order. It returns all deletes, staged, also with an error.
func (b *Backlog) eachContested(ctx context.Context, begin func(), apply func(event)) (deletes *lake.Staged, err error) {
	var scratch []*lake.Staged
	defer func() {
		for _, staged := range scratch {
			err = errors.Join(err, staged.Drop(ctx))
		}
	}()
	var key []lake.Column
	for _, column := range b.shape.identity() {
		key = append(key, b.shape.Columns[column])
	}
	var queries []string
	for p := reading; p <= patching; p++ {
		keys := b.keysOf(p)
		staged, err := keys.stage(ctx)
		if err != nil {
			return deletes, err
		}
		if staged == nil {
			continue
		}
		if p == deleting {
			deletes = staged
		} else {
			scratch = append(scratch, staged)
		}
		queries = append(queries,
			fmt.Sprintf("SELECT %s, %s AS event FROM %s", lake.StagedColumns(len(key)), lake.StagedColumn(len(keys.columns)), staged.SQL()))
	}
	if len(queries) == 0 {
		return nil, nil //nolint:nilnil // a nil *Staged has no rows
	}
	events := "(" + strings.Join(queries, " UNION ALL ") + ")"
	like := b.lake.Likeness(key)
	suspects, err := b.lake.StageQuery(ctx, fmt.Sprintf(`
		SELECT %[1]s AS quick FROM %[2]s GROUP BY quick
		HAVING min(event) >> %[3]d < max(if((event >> %[4]d) & 3 <= %[5]d, event, 0)) >> %[3]d`, like.Hash(), events, batchShift, rowBits, deleting))
	scratch = append(scratch, suspects)
	if err != nil || suspects.Rows() == 0 {
		return deletes, err
	}
	condition := like.MayBeAmong("FROM "+suspects.SQL(), suspects.Rows())
	for i := range b.shape.Key {
		condition += " AND " + lake.StagedColumn(i) + " IS NOT NULL" // such a key equals none
	}
	contested, err := b.lake.StageQuery(ctx, fmt.Sprintf(
		"SELECT min(event) OVER (PARTITION BY %s) AS earliest, event FROM (SELECT %s, event FROM %s WHERE %s)",
		lake.StagedColumns(len(key)+1), like.SelectForms(), events, condition))
	scratch = append(scratch, contested)
	if err != nil {
		return deletes, err
	}
	return deletes, b.eachEvent(ctx, contested, begin, apply)
}

// eachEvent reads the events in pages, since the driver holds a whole result in memory.
func (b *Backlog) eachEvent(ctx context.Context, contested *lake.Staged, begin func(), apply func(event)) error {
	pages := 1 + contested.Rows()/max(b.lake.Engine().Memory/128, 1000)
	for page := range pages {
		// A key's first event comes as its complement, which spares a column.
		query := fmt.Sprintf("SELECT if(event = earliest, ~event, event) FROM %s WHERE hash(earliest) %% %d = %d ORDER BY earliest, event",
			contested.SQL(), pages, page)
		var e int64
		err := b.lake.Each(ctx, query, []any{&e}, func() {
			if e < 0 {
				begin()
				e = ^e
			}
			apply(event(e))
		})
		if err != nil {
			return err
		}
	}
	return nil
}
