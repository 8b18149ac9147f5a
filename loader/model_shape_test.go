package loader

import (
	"context"
	"database/sql"

	"github.com/jackc/pgx/v5"

	"github.com/lakeferry/lakeferry/internal/pg"
)

// shapeAll gives every table a history and stamps, and where its definition allows, soft delete, a filter, a mask or a layout.
func (c *caseRun) shapeAll() {
	c.cfg.History = new(true)
	c.cfg.SyncedAt = new(true)
	c.cfg.MaskKey = testMaskKey
	c.cfg.TableSettings = []TableSettings{}
	rows, _ := c.observer.Query(context.Background(), `
		SELECT nspname::text, relname::text, ascii(right(nspname, 1)) % 4,
			relkind = 'r' AND relreplident <> 'n' AND EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary AND indimmediate),
			ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum)
		FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE relkind IN ('r', 'p') AND NOT relispartition AND nspname ~ '^h'`)
	var schema, table string
	var kind int
	var keyed bool
	var columns []string
	_, err := pgx.ForEachRow(rows, []any{&schema, &table, &kind, &keyed, &columns}, func() error {
		s := TableSettings{Match: []string{pg.Ident(schema, table)}, SoftDelete: new(keyed && kind != 3), Filter: new("")}
		// The lake remembers a mask under whichever name its column gets, so each is taken back unless it is wanted.
		s.Masks = map[string]string{}
		for _, column := range columns {
			s.Masks[pg.Ident(column)] = "none"
		}
		switch kind {
		case 1:
			s.Filter = new(pg.Ident(columns[0]) + "::text NOT IN ('2', '5', '7')")
		case 2:
			s.Masks[pg.Ident(columns[1])] = "hmac"
		case 3:
			s.PartitionBy = []string{pg.Ident(columns[0])}
			s.SortBy = []string{pg.Ident(columns[0]) + " DESC"}
		}
		c.cfg.TableSettings = append(c.cfg.TableSettings, s)
		return nil
	})
	if err != nil {
		c.Fatalf("%v", err)
	}
}

// syncShaped has verify compare, since the oracle knows only plain mirrors.
func (c *caseRun) syncShaped() {
	c.shapeAll()
	c.mustSync()
	c.checkReport(false)
	if c.cfg.Iceberg != nil {
		c.read(func(db *sql.DB) { checkPublished(c, db, c.report) })
	}
	verified, err := Verify(context.Background(), VerifyConfig{Config: c.cfg})
	if passHeld(err) != nil {
		c.Fatalf("verify: %v\n%+v", err, verified.Verified)
	}
}
