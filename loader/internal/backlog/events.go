package backlog

import (
	"context"
	"errors"
	"fmt"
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
	phases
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

// collapseAcross takes out what later batches undo, and completes the rows that depend on earlier ones. It returns the
// number for Net.Absent.
func (b *Backlog) collapseAcross(ctx context.Context) (absent int64, err error) {
	contested, err := b.findContested(ctx)
	if err != nil {
		return 0, err
	}
	events, err := b.groupByKey(ctx, contested)
	if err != nil || events == nil {
		return 0, err
	}
	r := &replay{backlog: b}
	err = b.eachEvent(ctx, events, r.begin, r.apply)
	if err := errors.Join(err, r.err, events.Drop(ctx)); err != nil {
		return 0, err
	}
	return r.absent, b.complete(ctx, r.links)
}

// keysOf selects the keys of a phase's events. A version that came with its end has none.
func (b *Backlog) keysOf(p phase) selection {
	t := b.trackOf(p)
	isVersion := p >= inserting && b.shape.EventWidth > 0
	s := t.where(func(row int64) bool { return !isVersion || !t.ended.has(row) })
	key := b.shape.identity()
	s.columns = [phases][]int{reading: b.shape.origin(), deleting: series(0, len(key)), inserting: key, patching: key}[p]
	return s
}

// groupByKey has DuckDB say which of some events are about the same key, since the lake's DELETE goes by its equality too.
// It stages each event with the earliest of its key, or returns nil if there are none.
func (b *Backlog) groupByKey(ctx context.Context, contested [phases]rowSet) (_ *lake.Staged, err error) {
	var key []lake.Column
	for _, column := range b.shape.identity() {
		key = append(key, b.shape.Columns[column])
	}
	var queries []string
	for p := range phases {
		keys := b.keysOf(p)
		keys.wanted = contested[p].has
		keys.event = p.of
		var staged *lake.Staged
		if staged, err = keys.stage(ctx); err != nil {
			return nil, err
		}
		if staged != nil {
			defer func() { err = errors.Join(err, staged.Drop(ctx)) }()
			queries = append(queries, "FROM "+staged.SQL())
		}
	}
	if len(queries) == 0 {
		return nil, nil //nolint:nilnil // a nil *Staged has no rows
	}
	events := fmt.Sprintf("(%s) s(%s, event) WHERE true", strings.Join(queries, " UNION ALL "), lake.StagedColumns(len(key)))
	for i := range b.shape.Key {
		events += " AND " + lake.StagedColumn(i) + " IS NOT NULL" // such a key equals none
	}
	return b.lake.StageQuery(ctx, fmt.Sprintf("SELECT min(event) OVER (PARTITION BY %s) AS earliest, event FROM (SELECT %s, event FROM %s)",
		lake.StagedColumns(len(key)+1), b.lake.Likeness(key).SelectForms(), events))
}

// eachEvent calls begin for each key, and then apply with its events in order. It reads them in pages,
// since the driver holds a whole result in memory.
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
