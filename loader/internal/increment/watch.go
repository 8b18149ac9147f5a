// Package increment has the copy of a table in refresh mode read only the rows that have been written since the last one,
// and finds those that have gone. docs/design.md says why that is exact.
package increment

import (
	"context"
	"encoding/binary"
	"slices"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/zeebo/xxh3"

	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// Watch follows the copy of one table under one snapshot. Narrow is safe for concurrent use.
type Watch struct {
	table *plan.Table
	now   source.Horizon
	// since is nil if all rows are read.
	since *state.Seen
	// keyed is set if the rows that are read replace those with their keys. Otherwise they can only be added.
	keyed bool
	// blockless holds the leaves that store nothing. An extension may yield rows for one, whose xmin is of another server.
	blockless map[uint32]bool
	// small is set for a table that is read in less time than it takes to find the rows that have gone.
	small bool

	mu    sync.Mutex
	total census
}

// census is what is known of some ranges.
type census struct {
	// rows counts them all, and old those that the lake must have, because nobody has written them since.
	rows, old int64
	// overtakers is for the next state.Seen, and earlierOvertakers is what is left of those of the last.
	overtakers, earlierOvertakers uint64
	// foreign is set if a blockless leaf has had rows.
	foreign bool
}

// Start takes the size of each of the table's leaves. smallBytes is the size up to which a table that has changed is read whole.
func Start(t *plan.Table, now source.Horizon, sizes []source.Size, smallBytes int64) *Watch {
	w := &Watch{table: t, now: now, keyed: len(t.UniqueColumns()) > 0 && t.Vortex == nil, blockless: map[uint32]bool{}}
	if t.Since != nil && now.Follows(t.Since.Horizon) {
		w.since = t.Since
	}
	for i, leaf := range t.Source.Leaves() {
		w.blockless[leaf.OID] = sizes[i].Blocks == 0
	}
	w.small = len(sizes) == 1 && sizes[0].Bytes <= smallBytes
	return w
}

// Narrows reports whether the copy may leave out rows.
func (w *Watch) Narrows() bool { return w != nil && w.since != nil }

// placesAtOnce limits the rows that one query names.
const placesAtOnce = 200_000

// Narrow returns the parts of a range that must be read. The caller passes the number of their rows to Read.
func (w *Watch) Narrow(ctx context.Context, snapshot *source.Snapshot, conn *pgx.Conn, part source.Range) ([]source.Range, error) {
	whole := []source.Range{part}
	if !w.Counts(part) {
		return whole, nil
	}
	found, written, err := w.count(ctx, snapshot, conn, part)
	if err != nil {
		return nil, err
	}
	// A row that is read for nothing does no harm if it replaces itself.
	dense := w.keyed && found.old < int64(len(written))
	changed := w.since != nil && (found.old < found.rows || found.rows != w.since.Rows)
	if found.old == 0 && found.rows > 0 || dense || w.small && changed {
		found.old = 0
		w.add(found)
		return whole, nil
	}
	w.add(found)
	var parts []source.Range
	for places := range slices.Chunk(written, placesAtOnce) {
		parts = append(parts, source.Range{Relation: part.Relation, Places: places, Bytes: part.Bytes})
	}
	return parts, nil
}

// Counts reports whether Narrow has to scan a range. Without a key, even a whole copy must note its overtakers.
func (w *Watch) Counts(part source.Range) bool {
	return w != nil && !w.blockless[part.Relation.OID] && (w.since != nil || !w.keyed && w.now.Xmin < w.now.Xmax)
}

// count also returns the places of the rows that the lake may lack.
func (w *Watch) count(ctx context.Context, snapshot *source.Snapshot, conn *pgx.Conn, part source.Range) (c census, written []source.Place, err error) {
	leaf := part.Relation.OID
	known := w.since != nil && w.table.Known[leaf]
	oldest := w.now.Xmin
	if known {
		oldest = min(oldest, w.since.Xmin)
	}
	c.rows, err = snapshot.Census(ctx, conn, part, w.table.Filter, oldest, func(v source.Version) {
		if !w.keyed && w.now.Overtook(v.Xmin) {
			c.overtakers += checksum(leaf, v)
		}
		switch {
		case !known, uint64(v.Xmin-uint32(oldest)) < w.since.Xmin-oldest:
		case !w.keyed && w.since.Overtook(v.Xmin):
			c.earlierOvertakers += checksum(leaf, v)
		default:
			written = append(written, v.Place)
		}
	})
	if known {
		c.old = c.rows - int64(len(written))
	}
	return c, written, err
}

// checksum is part of the state's format.
func checksum(leaf uint32, v source.Version) uint64 {
	var bytes [16]byte
	binary.LittleEndian.PutUint64(bytes[:], uint64(v.Place))
	binary.LittleEndian.PutUint64(bytes[8:], uint64(leaf)<<32|uint64(v.Xmin))
	return xxh3.Hash(bytes[:])
}

// Read notes the rows that were read of a range.
func (w *Watch) Read(part source.Range, rows int64) {
	if w != nil && !w.Counts(part) {
		w.add(census{rows: rows, foreign: w.blockless[part.Relation.OID] && rows > 0})
	}
}

func (w *Watch) add(c census) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.total.rows += c.rows
	w.total.old += c.old
	w.total.overtakers += c.overtakers
	w.total.earlierOvertakers += c.earlierOvertakers
	w.total.foreign = w.total.foreign || c.foreign
}

// First returns what a partial copy is to remember of its first snapshot.
func (w *Watch) First() *state.Seen { return &state.Seen{Horizon: w.now} }

// Seen returns what the table's record is to remember once all ranges are read, or nil.
func (w *Watch) Seen() *state.Seen {
	switch {
	case w.total.foreign:
		return nil
	case w.unchanged() && w.now.Near(w.since.Horizon):
		return w.since // which spares the commit the record
	}
	seen := &state.Seen{Horizon: w.now, Rows: w.total.rows, Overtakers: w.total.overtakers}
	if w.keyed {
		seen.Running = nil
	}
	return seen
}

// allStay reports whether the source still has every row that the lake has, and none of them was read.
func (w *Watch) allStay() bool {
	return w.since != nil && !w.total.foreign && !w.table.Mends() && w.total.old == w.since.Rows && w.total.earlierOvertakers == w.since.Overtakers
}

func (w *Watch) unchanged() bool {
	return w.allStay() && w.total.rows == w.total.old && len(w.table.Known) == len(w.table.Source.Leaves())
}
