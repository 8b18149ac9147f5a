package source

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/lakeferry/lakeferry/internal/pg"
)

// ErrUnfindable is the cause of the error for a relation whose rows cannot be looked up by the text of their keys.
var ErrUnfindable = errors.New("its rows cannot be looked up by their keys")

// Place is a ctid: a block's number, and below it 16 bits for the row's number in the block.
type Place uint64

// Block returns the block's number.
func (p Place) Block() int64 { return int64(p >> 16) }

// Finder looks up where a relation stores the rows that have some keys.
type Finder struct {
	relation Relation
	query    string
}

// keyTerms describes the comparisons that the key's index serves, whatever the search path.
const keyTerms = `
	SELECT format('%I OPERATOR(%s.%s) convert_from(u.k%s, current_setting(''server_encoding''))::%s', attname, oprnamespace::regnamespace,
			oprname, array_position($2::name[], attname), format_type(atttypid, atttypmod))
		|| CASE WHEN coll <> 0 THEN ' COLLATE ' || coll::regcollation ELSE '' END
	FROM pg_class c JOIN pg_index ON indrelid = c.oid AND CASE relreplident WHEN 'i' THEN indisreplident ELSE indisprimary END
	CROSS JOIN unnest(indkey::int2[], indclass::oid[], indcollation::oid[]) u (num, class, coll)
	JOIN pg_attribute ON attrelid = c.oid AND attnum = num AND attname = ANY($2::name[])
	JOIN pg_opclass o ON o.oid = class JOIN pg_am m ON m.oid = opcmethod AND amname = 'btree'
	JOIN pg_amop ON amopfamily = opcfamily AND amoplefttype = opcintype AND amoprighttype = opcintype AND amopstrategy = 3
	JOIN pg_operator p ON p.oid = amopopr
	WHERE c.oid = $1`

// NewFinder prepares and tries the lookup by these columns, which must be those of the relation's key.
func NewFinder(ctx context.Context, conn *pgx.Conn, r Relation, key []string) (Finder, error) {
	rows, _ := conn.Query(ctx, keyTerms, r.OID, key)
	terms, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil {
		return Finder{}, pg.Explain(err, "look at the key of "+r.String())
	}
	if len(terms) != len(key) || len(key) != len(r.Key) {
		return Finder{}, ErrUnfindable
	}
	arrays := make([]string, len(key))
	fields := make([]string, len(key))
	for i := range key {
		arrays[i] = fmt.Sprintf("unnest($%d::bytea[])", i+1)
		fields[i] = fmt.Sprint("k", i+1)
	}
	// The limit keeps the planner from trading the lookups for a scan of the table.
	f := Finder{r, fmt.Sprintf("SELECT found.ctid FROM ROWS FROM (%s) u (%s), LATERAL (SELECT t.ctid FROM ONLY %s t WHERE t.%s LIMIT 1) found",
		strings.Join(arrays, ", "), strings.Join(fields, ", "), pg.Ident(r.Schema, r.Name), strings.Join(terms, " AND t."))}
	_, err = f.find(ctx, conn, make([][][]byte, len(key)))
	if code := pg.Code(err); code == pg.UndefinedTable || code == pg.InvalidSchema {
		return f, fmt.Errorf("%s %w", r, ErrChanged)
	}
	if err != nil && !errors.Is(err, ErrUnfindable) {
		err = pg.Blocked(ctx, conn, err, "read "+r.String(), pg.HoldsLock, []uint32{r.OID})
	}
	return f, err
}

func (f Finder) find(ctx context.Context, conn *pgx.Conn, keys [][][]byte) (places []Place, err error) {
	args := []any{pgx.QueryExecModeDescribeExec}
	for _, column := range keys {
		args = append(args, column)
	}
	var tid pgtype.TID
	rows, _ := conn.Query(ctx, f.query, args...)
	_, err = pgx.ForEachRow(rows, []any{&tid}, func() error {
		places = append(places, Place(tid.BlockNumber)<<16|Place(tid.OffsetNumber))
		return nil
	})
	// The role may not name the key's type, or the type refuses a text that it has printed. The message could hold a key.
	if code := pg.Code(err); code == pg.InsufficientPrivilege || strings.HasPrefix(code, "22") || strings.HasPrefix(code, "23") {
		return nil, ErrUnfindable
	}
	return places, err
}

// Find takes the texts of some keys, by column and in the database's encoding, and returns the places of those that have
// a row in the snapshot. Keys that differ only in ways that the index ignores yield the same place.
func (s *Snapshot) Find(ctx context.Context, conn *pgx.Conn, f Finder, keys [][][]byte) (places []Place, err error) {
	err = s.read(ctx, conn, f.relation, func() error {
		places, err = f.find(ctx, conn, keys)
		return err
	})
	return places, err
}
