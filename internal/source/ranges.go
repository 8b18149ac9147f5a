package source

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/lakeferry/lakeferry/internal/pg"
)

// Range is a run of a relation's heap blocks. Another snapshot finds the same rows there, apart from those that have
// changed, unless the relation was rewritten.
type Range struct {
	Relation Relation
	// First is the first block. End is the block after the last, or 0 for the relation's end.
	First, End int64
	// Bytes estimates the range's size at the source, TOAST included.
	Bytes int64
	// Places, if there are any, selects single rows instead.
	Places []Place
}

// Size is how much of the source's disk a relation takes.
type Size struct {
	Blocks, Bytes int64
	// Heap is set if it has Postgres's own storage, in which only a change or a rewrite moves a row.
	Heap bool
}

// Sizes measures relations, in order. One without storage has size 0.
func Sizes(ctx context.Context, conn *pgx.Conn, relations []Relation) ([]Size, error) {
	oids := make([]uint32, len(relations))
	for i, r := range relations {
		oids[i] = r.OID
	}
	rows, _ := conn.Query(ctx, `
		SELECT coalesce(pg_relation_size(oid), 0) / current_setting('block_size')::bigint, coalesce(pg_table_size(oid), 0),
			EXISTS (SELECT FROM pg_class c JOIN pg_am m ON m.oid = relam WHERE c.oid = u.oid AND amname = 'heap')
		FROM unnest($1::oid[]) WITH ORDINALITY u (oid, n) ORDER BY n`, oids)
	sizes, err := pgx.CollectRows(rows, pgx.RowToStructByPos[Size])
	if err != nil {
		return nil, pg.Blocked(ctx, conn, err, "measure the tables", pg.HoldsLock, oids)
	}
	return sizes, nil
}

// minRangeBytes keeps a range worth the cost of its transaction and its file.
const minRangeBytes = 8 << 20

// Split cuts a relation, from a block on, into ranges of equal size and at most maxBytes. Where its size allows, their
// number is a multiple of workers, so that all finish together.
func Split(r Relation, size Size, first int64, workers int, maxBytes int64) []Range {
	blocks := max(size.Blocks-first, 0)
	bytes := size.Bytes
	if first > 0 {
		bytes = bytes / max(size.Blocks, 1) * blocks
	}
	round := int64(workers)
	n := (bytes + round*maxBytes - 1) / (round * maxBytes) * round
	n = max(1, min(n, bytes/min(minRangeBytes, maxBytes), blocks))
	ranges := make([]Range, n)
	for i := range n {
		ranges[i] = Range{Relation: r, First: first + blocks*i/n, End: first + blocks*(i+1)/n, Bytes: bytes / n}
	}
	ranges[n-1].End = 0
	return ranges
}

// From returns what follows FROM in a query for the range's rows. ONLY leaves out the rows of inheriting tables.
func (r Range) From() string {
	from := "ONLY " + pg.Ident(r.Relation.Schema, r.Relation.Name)
	switch {
	case len(r.Places) > 0:
		var list []byte
		for _, place := range r.Places {
			list = fmt.Appendf(list, `,"(%d,%d)"`, place.Block(), uint16(place))
		}
		return from + " WHERE ctid = ANY('{" + string(list[1:]) + "}'::tid[])"
	case r.End > 0:
		return from + fmt.Sprintf(" WHERE ctid >= '(%d,0)' AND ctid < '(%d,0)'", r.First, r.End)
	case r.First > 0:
		return from + fmt.Sprintf(" WHERE ctid >= '(%d,0)'", r.First)
	}
	return from
}
