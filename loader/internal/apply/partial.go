package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/jackc/pgx/v5"

	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/loader/internal/backlog"
	"github.com/lakeferry/lakeferry/loader/internal/extract"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// partialCopy is the mirror of a table whose copy is resumed. It takes only keys from the changes: their rows are
// removed, and read again under the round's snapshot if they now lie in the blocks that are copied.
type partialCopy struct{ mirror }

// These limit the keys of one lookup and the rows of one COPY, and so the memory that they take at the source.
const (
	keysAtOnce   = 20_000
	placesAtOnce = 200_000
)

func (p *partialCopy) stage(ctx context.Context, b tableBatch) error {
	defer b.session.Journal.Time("read again")()
	t := b.table
	src := b.session.Source
	if b.changes.Truncated {
		return t.CopyAgain(plan.Unmergeable, "it was truncated")
	}
	if slices.ContainsFunc(b.changes.Transactions, func(xid uint32) bool { return !b.goal.Shows(xid) }) {
		return fmt.Errorf("%s %w, by a transaction that the snapshot does not show yet", t.Source, source.ErrChanged)
	}
	// The control session is reading the next batch meanwhile.
	side, err := src.Side(ctx)
	if err != nil {
		return err
	}
	conn, err := src.Dialer.Connect(ctx)
	if err != nil {
		return err
	}
	defer source.Close(ctx, conn.PgConn())
	l := locator{table: t, conn: conn, snapshot: b.goal.Snapshot.With(side), leaves: map[uint32]*lookup{}}
	if err := l.locate(ctx, b.changes); errors.Is(err, source.ErrUnfindable) {
		b.session.Journal.Warn("%s is copied under one snapshot, because %v", t.Source, source.ErrUnfindable)
		cause := plan.Cause{Kind: plan.Unmergeable, Text: source.ErrUnfindable.Error()}
		return plan.Revise(plan.Revision{Table: t.Record, Cause: cause, OneSnapshot: true})
	} else if err != nil {
		return err
	}
	pile := p.next(b, backlog.Shape{Columns: t.Lake().Columns, Key: t.KeyColumns(), Lenient: true})
	if err := pile.Add(backlog.Batch{Deletes: b.changes.Deletes(ctx)}); err != nil {
		return err
	}
	reader := extract.RangeReader{Snapshot: l.snapshot, Encoding: src.Encoding, Table: t, OnUnfit: b.onUnfit, Progress: func(int64, int64) {}}
	for _, part := range l.ranges() {
		_, err := reader.Read(ctx, conn, part, func(records array.RecordReader) error {
			records.Retain()
			return pile.Add(backlog.Batch{Inserts: records})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// locator finds where the source stores the rows of the keys that a batch has touched.
type locator struct {
	table    *plan.Table
	conn     *pgx.Conn
	snapshot *source.Snapshot
	leaves   map[uint32]*lookup
}

// lookup gathers the places of one leaf's rows.
type lookup struct {
	finder source.Finder
	// keys holds, by column, the texts that are still to be looked up.
	keys   [][][]byte
	places []source.Place
}

func (l locator) locate(ctx context.Context, changes *cdc.Changes) error {
	var begun []uint32
	shares := map[uint32]bool{0: true}
	for _, leaf := range l.table.Source.Leaves() {
		if l.table.CopiedBlocks(leaf.OID) != 0 {
			begun = append(begun, leaf.OID)
			shares[leaf.OID] = l.table.SharesKeys(leaf.OID)
		}
	}
	for oid, key := range changes.Touched() {
		leaves := []uint32{oid}
		if shares[oid] {
			leaves = begun
		}
		for _, leaf := range leaves {
			if err := l.add(ctx, leaf, key); err != nil {
				return err
			}
		}
	}
	for leaf := range l.leaves {
		if err := l.flush(ctx, leaf); err != nil {
			return err
		}
	}
	return nil
}

func (l locator) add(ctx context.Context, oid uint32, key [][]byte) error {
	leaf := l.leaves[oid]
	if leaf == nil {
		relation, _ := l.table.Source.Find(oid)
		finder, err := source.NewFinder(ctx, l.conn, relation, l.table.Source.Names(l.table.Key))
		if err != nil {
			return err
		}
		leaf = &lookup{finder: finder, keys: make([][][]byte, len(key))}
		l.leaves[oid] = leaf
	}
	for i, text := range key {
		leaf.keys[i] = append(leaf.keys[i], text)
	}
	// Any number of leaves may be gathering keys.
	if len(leaf.keys[0]) < max(keysAtOnce/len(l.leaves), 500) {
		return nil
	}
	return l.flush(ctx, oid)
}

func (l locator) flush(ctx context.Context, oid uint32) error {
	leaf := l.leaves[oid]
	if len(leaf.keys[0]) == 0 {
		return nil
	}
	places, err := l.snapshot.Find(ctx, l.conn, leaf.finder, leaf.keys)
	clear(leaf.keys)
	copied := l.table.CopiedBlocks(oid)
	for _, place := range places {
		// The rows in later blocks come with those.
		if copied == state.AllBlocks || place.Block() < copied {
			leaf.places = append(leaf.places, place)
		}
	}
	return err
}

// ranges has each place that was found once.
func (l locator) ranges() (parts []source.Range) {
	for _, relation := range l.table.Source.Leaves() {
		if leaf := l.leaves[relation.OID]; leaf != nil {
			slices.Sort(leaf.places)
			for places := range slices.Chunk(slices.Compact(leaf.places), placesAtOnce) {
				parts = append(parts, source.Range{Relation: relation, Places: places})
			}
		}
	}
	return parts
}
