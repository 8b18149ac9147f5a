package baseline

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"golang.org/x/sync/errgroup"

	"github.com/lakeferry/lakeferry/bench/internal/scratch"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
)

// copyFloor reads every table with binary COPY on parallel streams, and discards it.
func copyFloor(ctx context.Context, job Job) (Outcome, error) {
	statements, err := copyStatements(ctx, job)
	if err != nil {
		return Outcome{}, err
	}
	queue := make(chan string, len(statements))
	for _, statement := range statements {
		queue <- statement
	}
	close(queue)

	var rows atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for range job.Workers {
		group.Go(func() error { return discardCopies(ctx, job, queue, &rows) })
	}
	err = group.Wait()
	return Outcome{Rows: rows.Load()}, err
}

// copyStatements splits tables into ranges of pages only if there are too few to keep the workers busy.
func copyStatements(ctx context.Context, job Job) ([]string, error) {
	conn, err := scratch.Connect(ctx, job.source)
	if err != nil {
		return nil, err
	}
	defer source.Close(ctx, conn.PgConn())
	var statements []string
	var name string
	var pages, tables int
	rows, _ := conn.Query(ctx, `
		SELECT relname, pg_relation_size(oid) / current_setting('block_size')::int, count(*) OVER ()
		FROM pg_class WHERE relkind = 'r' AND relnamespace = $1::text::regnamespace`, job.Schema)
	_, err = pgx.ForEachRow(rows, []any{&name, &pages, &tables}, func() error {
		table := pg.Ident(job.Schema, name)
		if tables >= job.Workers {
			statements = append(statements, "COPY "+table+" TO STDOUT (FORMAT binary)")
			return nil
		}
		for i := range job.Workers {
			statements = append(statements, fmt.Sprintf("COPY (SELECT * FROM %s WHERE ctid >= '(%d,0)' AND ctid < '(%d,0)') TO STDOUT (FORMAT binary)",
				table, pages*i/job.Workers, pages*(i+1)/job.Workers))
		}
		return nil
	})
	return statements, err
}

func discardCopies(ctx context.Context, job Job, queue <-chan string, rows *atomic.Int64) error {
	conn, err := scratch.Connect(ctx, job.source)
	if err != nil {
		return err
	}
	w, err := takeOver(ctx, conn.PgConn())
	if err != nil {
		return err
	}
	defer w.close()
	for statement := range queue {
		if err := w.send(&pgproto3.Query{String: statement}); err != nil {
			return err
		}
		err := w.drain(func(kind byte, body []byte) bool {
			if kind == 'C' {
				rows.Add(pgconn.NewCommandTag(string(body[:len(body)-1])).RowsAffected())
			}
			return true
		})
		if err != nil {
			return err
		}
	}
	return nil
}
