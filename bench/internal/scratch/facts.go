package scratch

import (
	"context"

	"github.com/lakeferry/lakeferry/internal/pg"
)

// Settings returns the server's version and those of its settings that bear on the results.
func (s *Space) Settings(ctx context.Context) (settings map[string]string, err error) {
	err = s.Conn.QueryRow(ctx, `
		SELECT jsonb_object_agg(name, current_setting(name))
		FROM unnest('{server_version,fsync,shared_buffers,max_wal_size,wal_compression}'::text[]) name`).Scan(&settings)
	return settings, pg.Explain(err, "read the server's settings")
}

// TableBytes returns the size of the schema's tables on disk, without their indexes.
func (s *Space) TableBytes(ctx context.Context) (bytes int64, err error) {
	err = s.Conn.QueryRow(ctx, `
		SELECT sum(pg_table_size(oid))::bigint FROM pg_class WHERE relkind = 'r' AND relnamespace = $1::text::regnamespace`, s.Name).Scan(&bytes)
	return bytes, pg.Explain(err, "measure the scratch tables")
}

// Position returns the end of the flushed log, in bytes.
func (s *Space) Position(ctx context.Context) (position int64, err error) {
	err = s.Conn.QueryRow(ctx, "SELECT (pg_current_wal_flush_lsn() - '0/0')::bigint").Scan(&position)
	return position, pg.Explain(err, "read the log's position")
}
