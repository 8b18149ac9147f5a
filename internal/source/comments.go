package source

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// readComments takes them as they are stored, since one byte without a UTF-8 form would fail the whole query.
func readComments(ctx context.Context, conn *pgx.Conn, tables []Table) error {
	oids := make([]uint32, len(tables))
	byOID := make(map[uint32]*Table, len(tables))
	for i := range tables {
		oids[i] = tables[i].OID
		byOID[tables[i].OID] = &tables[i]
	}
	var oid uint32
	var num int16
	var text []byte
	rows, _ := conn.Query(ctx, `
		SELECT objoid, objsubid::int2, convert_to(description, current_setting('server_encoding'))
		FROM pg_description WHERE objoid = ANY($1) AND classoid = 'pg_class'::regclass`, oids)
	_, err := pgx.ForEachRow(rows, []any{&oid, &num, &text}, func() error {
		t := byOID[oid]
		if t.Comments == nil {
			t.Comments = map[int16]string{}
		}
		t.Comments[num] = string(text)
		return nil
	})
	return err
}
