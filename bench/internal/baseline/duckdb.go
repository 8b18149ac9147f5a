package baseline

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/lakeferry/lakeferry/bench/internal/engine"
	"github.com/lakeferry/lakeferry/bench/internal/scratch"
	"github.com/lakeferry/lakeferry/internal/duck"
)

// createTableAs copies every table with DuckDB's postgres extension, in one lake transaction.
func createTableAs(ctx context.Context, job Job) (outcome Outcome, err error) {
	err = job.fill(ctx, func(conn *pgx.Conn, db *engine.Engine) error {
		tables, err := scratch.Tables(ctx, conn, job.Schema)
		if err != nil {
			return err
		}
		if err := db.AttachSource(ctx, job.source); err != nil {
			return err
		}
		if err := db.Exec(ctx, "BEGIN", "CREATE SCHEMA "+duck.Ident("lake", job.Schema)); err != nil {
			return err
		}
		for _, table := range tables {
			var rows int64
			statement := fmt.Sprintf("CREATE TABLE lake.%[1]s AS FROM source.%[1]s", duck.Ident(job.Schema, table))
			if err := db.QueryRowContext(ctx, statement).Scan(&rows); err != nil {
				return err
			}
			outcome.Rows += rows
		}
		return db.Exec(ctx, "COMMIT")
	})
	return outcome, err
}
