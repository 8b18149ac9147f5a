package pg

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5/pgconn"
)

// Command runs a statement on a replication session, and returns its one row, which has at least that many columns.
func Command(ctx context.Context, replication *pgconn.PgConn, text string, columns int) ([][]byte, error) {
	results, err := replication.Exec(ctx, text).ReadAll()
	if err != nil {
		return nil, err
	}
	if len(results) != 1 || len(results[0].Rows) != 1 || len(results[0].Rows[0]) < columns {
		return nil, errors.New("the server's answer has an unknown form")
	}
	return results[0].Rows[0], nil
}
