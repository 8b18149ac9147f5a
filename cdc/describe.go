package cdc

import (
	"cmp"
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
)

// DescribeTables reads the columns, types and keys of plain or partitioned tables, which are named as in SQL. conn must
// not be in a transaction. Generated columns are left out unless Postgres sends them, as it does stored ones from 18 on.
//
// It refuses a table without a usable replica identity, because publishing that would make the application's UPDATE
// and DELETE on it fail.
//
// A description holds for the table as it is now. A column that is added later is ignored, and so is a new partition. A
// change that lacks a described column, or has it with another type, ends the feed with a [*ResyncError].
func DescribeTables(ctx context.Context, conn *pgx.Conn, names ...string) ([]Table, error) {
	var version int
	var oids []uint32
	err := conn.QueryRow(ctx, `
		SELECT current_setting('server_version_num')::int / 10000,
			ARRAY(SELECT coalesce(to_regclass(name)::oid, 0) FROM unnest($1::text[]) WITH ORDINALITY u (name, n) ORDER BY n)`, names).
		Scan(&version, &oids)
	if err != nil {
		return nil, pg.Explain(err, "look up tables")
	}
	choose := func(all []source.Listed) (chosen []source.Listed, err error) {
		for i, oid := range oids {
			at := slices.IndexFunc(all, func(l source.Listed) bool { return l.OID == oid })
			if at < 0 {
				return nil, fault.New(fault.Usage, fault.PatternUnmatched, "the database has no table %s", names[i]).
					WithHint("check the name and its schema")
			}
			chosen = append(chosen, all[at])
		}
		return chosen, nil
	}
	found, err := source.Inspector{Version: version}.Tables(ctx, conn, "", choose)
	if err != nil {
		return nil, err
	}
	tables := make([]Table, len(found))
	owners := map[uint32]string{}
	for i, t := range found {
		tables[i], err = describe(t, version)
		if err != nil {
			return nil, err
		}
		for oid := range tables[i].Relations {
			if other, taken := owners[oid]; taken {
				return nil, fault.New(fault.Usage, fault.BadUsage, "tables %s and %s hold the same rows", other, t).WithHint("leave one of them out")
			}
			owners[oid] = tables[i].Name
		}
	}
	return tables, nil
}

func describe(t source.Table, version int) (Table, error) {
	key, obstacle := t.StreamKey(version)
	obstacle = cmp.Or(t.Unpublishable(), obstacle)
	if obstacle != "" {
		return Table{}, fault.New(fault.Act, fault.PublicationUnfit, "the changes of %s cannot be read, because %s", t, obstacle).
			WithHint("alter the table, or leave it out")
	}
	table := Table{Name: t.String(), Relations: map[uint32]Matcher{}}
	var fields []Field
	for i, a := range t.Attributes {
		if a.Dropped || !a.Sent(version) {
			continue
		}
		if slices.Contains(key, int16(i+1)) {
			table.Key = append(table.Key, len(fields))
		}
		table.Columns = append(table.Columns, arrowconv.Column{Name: a.Name, Type: a.Type, Binary: a.Type.Native()})
		fields = append(fields, Field{Name: a.Name, TypeOID: a.TypeOID, Modifier: a.Modifier})
	}
	for _, leaf := range t.Leaves() {
		table.Members = append(table.Members, Member{OID: leaf.OID, Schema: leaf.Schema, Name: leaf.Name})
		table.Relations[leaf.OID] = matchFields(fields)
	}
	return table, nil
}

// matchFields finds columns by name and type, because a partition may have them in another order than its table.
func matchFields(fields []Field) Matcher {
	return func(announced []Field) ([]int, bool) {
		columns := make([]int, len(announced))
		matched := 0
		for i, field := range announced {
			columns[i] = slices.Index(fields, field)
			if columns[i] >= 0 {
				matched++
			}
		}
		return columns, matched == len(fields)
	}
}
