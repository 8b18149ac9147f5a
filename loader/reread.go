package loader

import (
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// These limit the keys of one lookup and the rows of one COPY, and so the memory that they take at the source.
const (
	keysAtOnce   = 20_000
	placesAtOnce = 200_000
)

// rereading brings one batch into a partial copy. It takes only keys from the stream: their rows are removed from the
// scratch table, and read again under the round's snapshot if they now lie in the blocks that are copied.
type rereading struct {
	*round
	table *plan.Table
	unfit *unfitHandler
	conn  *pgx.Conn
	// view is the round's snapshot, with a control session that is not reading the next batch meanwhile.
	view   *source.Snapshot
	leaves map[uint32]*lookup
}

// lookup gathers the places of one leaf's touched rows.
type lookup struct {
	finder source.Finder
	// keys holds, by column, the texts that are still to be looked up.
	keys   [][][]byte
	places []source.Place
}

// reread returns the merges that it has staged, also with an error.
func (r *round) reread(ctx context.Context, t *plan.Table, changes *cdc.Changes, unfit *unfitHandler) ([]change, error) {
	defer r.journal.time("read again")()
	if changes.Truncated {
		return nil, r.markStale(t, plan.Unmergeable, "it was truncated")
	}
	side, err := r.sideSession(ctx)
	if err != nil {
		return nil, err
	}
	conn, err := r.source.Connect(ctx)
	if err != nil {
		return nil, err
	}
	defer source.Close(ctx, conn.PgConn())
	again := &rereading{round: r, table: t, unfit: unfit, conn: conn, view: r.snapshot.With(side), leaves: map[uint32]*lookup{}}
	if err := again.locate(ctx, changes); errors.Is(err, source.ErrUnfindable) {
		r.journal.warn("%s is copied under one snapshot, because %v", t.Source, source.ErrUnfindable)
		r.atOnce[t.Source.OID] = true
		return nil, r.markStale(t, plan.Unmergeable, source.ErrUnfindable.Error())
	} else if err != nil {
		return nil, err
	}
	keys := changes.Deletes(ctx)
	defer keys.Release()
	deletes, err := r.lake.Stage(ctx, keys)
	merges := []change{{Merge: lake.Merge{Key: t.KeyColumns(), Deletes: deletes, Lenient: true}}}
	for _, leaf := range t.Source.Leaves() {
		if l := again.leaves[leaf.OID]; l != nil {
			slices.Sort(l.places)
			for places := range slices.Chunk(slices.Compact(l.places), placesAtOnce) {
				if err != nil {
					return merges, err
				}
				var m change
				m.Merge, err = again.stage(ctx, source.Range{Relation: leaf, Places: places})
				merges = append(merges, m)
			}
		}
	}
	return merges, errors.Join(err, unfit.flush(ctx))
}

// locate finds the places of the touched keys' rows.
func (a *rereading) locate(ctx context.Context, changes *cdc.Changes) error {
	var begun []uint32
	shares := map[uint32]bool{0: true}
	for _, leaf := range a.table.Source.Leaves() {
		if a.table.CopiedBlocks(leaf.OID) != 0 {
			begun, shares[leaf.OID] = append(begun, leaf.OID), a.table.SharesKeys(leaf.OID)
		}
	}
	own := make([]uint32, 1)
	for oid, key := range changes.Touched() {
		leaves := begun
		if !shares[oid] {
			own[0], leaves = oid, own
		}
		for _, leaf := range leaves {
			if err := a.add(ctx, leaf, key); err != nil {
				return err
			}
		}
	}
	for leaf := range a.leaves {
		if err := a.flush(ctx, leaf); err != nil {
			return err
		}
	}
	return nil
}

func (a *rereading) add(ctx context.Context, oid uint32, key [][]byte) error {
	l := a.leaves[oid]
	if l == nil {
		leaf, _ := a.table.Source.Find(oid)
		finder, err := source.NewFinder(ctx, a.conn, leaf, a.table.Source.Names(a.table.Key))
		if err != nil {
			return err
		}
		l = &lookup{finder: finder, keys: make([][][]byte, len(key))}
		a.leaves[oid] = l
	}
	for i, text := range key {
		l.keys[i] = append(l.keys[i], text)
	}
	// Any number of leaves may be gathering keys.
	if len(l.keys[0]) < max(keysAtOnce/len(a.leaves), 500) {
		return nil
	}
	return a.flush(ctx, oid)
}

func (a *rereading) flush(ctx context.Context, oid uint32) error {
	l, copied := a.leaves[oid], a.table.CopiedBlocks(oid)
	if len(l.keys[0]) == 0 {
		return nil
	}
	places, err := a.view.Find(ctx, a.conn, l.finder, l.keys)
	// The rows in later blocks come with those.
	l.places = append(l.places, slices.DeleteFunc(places, func(p source.Place) bool { return copied != state.AllBlocks && p.Block() >= copied })...)
	clear(l.keys)
	return err
}

func (a *rereading) stage(ctx context.Context, part source.Range) (m lake.Merge, err error) {
	reader := rangeReader{snapshot: a.view, encoding: a.encoding, table: a.table, unfit: a.unfit.handle, progress: func(int64, int64) {}}
	err = reader.read(ctx, a.conn, part, func(rows *copiedRows) (err error) {
		m.Inserts, err = a.lake.Stage(ctx, rows)
		m.RowBytes = rows.wire.Bytes / int64(len(part.Places))
		return err
	})
	return m, err
}
