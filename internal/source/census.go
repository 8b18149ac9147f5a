package source

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
)

// Watchable reports whether the role can tell by their xmin which of the table's rows have been written.
func (t Table) Watchable(columns []string) bool {
	return !slices.ContainsFunc(t.Leaves(), func(leaf Relation) bool {
		stored := leaf.Kind == Plain || leaf.Kind == Materialized
		return !stored || t.Access(leaf, columns) != ByBlocks || !leaf.Rights.cover([]string{"xmin"})
	})
}

// Version is one version of a row.
type Version struct {
	Place Place
	Xmin  uint32
}

// versionBytes is the size of a ctid and an xmin in binary form.
const versionBytes = 10

// Census counts the rows of a range that meet a filter, and passes on those whose xmin is not older than a transaction. It
// may pass on frozen rows too, since they keep an xmin that comes round again.
func (s *Snapshot) Census(ctx context.Context, conn *pgx.Conn, r Range, filter string, since uint64, visit func(Version)) (count int64, err error) {
	// As an oid, the age of a transaction that seems to lie ahead is greater than any other.
	query := fmt.Sprintf(`SELECT count(*), string_agg(CASE WHEN age(xmin)::oid <= (SELECT age('%d'::xid)::oid)
		THEN tidsend(ctid) || xidsend(xmin) END, '') FROM %s`, uint32(since), r.Where(filter))
	err = s.CopyQuery(ctx, conn, r, query, func(rows *Rows) error {
		return rows.Each(2, func(fields [][]byte) error {
			if len(fields[0]) != 8 || len(fields[1])%versionBytes != 0 {
				return ErrTuple
			}
			count = int64(binary.BigEndian.Uint64(fields[0]))
			for version := range slices.Chunk(fields[1], versionBytes) {
				visit(Version{Place: Place(binary.BigEndian.Uint64(version) >> 16), Xmin: binary.BigEndian.Uint32(version[6:])})
			}
			return nil
		})
	})
	return count, err
}

// CountGroups counts the rows of a range that meet a filter, by the value of an expression for an integer.
func (s *Snapshot) CountGroups(ctx context.Context, conn *pgx.Conn, r Range, filter, expression string, visit func(group, rows int64)) error {
	query := fmt.Sprintf("SELECT g::bigint, n FROM (SELECT %s AS g, count(*) AS n FROM %s GROUP BY 1) counts", expression, r.Where(filter))
	return s.CopyQuery(ctx, conn, r, query, func(rows *Rows) error {
		return rows.EachNumbers(2, func(numbers []int64) error {
			visit(numbers[0], numbers[1])
			return nil
		})
	})
}
