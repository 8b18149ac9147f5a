package verify

import (
	"context"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/lakeferry/lakeferry/internal/source"
)

// sessions holds a place for each session at the source that is not in use. It is nil until one is needed.
type sessions chan *pgx.Conn

func newSessions(n int) sessions {
	s := make(sessions, n)
	for range n {
		s <- nil
	}
	return s
}

func (s sessions) close(ctx context.Context) {
	for range cap(s) {
		if conn := <-s; conn != nil {
			source.Close(ctx, conn.PgConn())
		}
	}
}

// scanSource runs a query over each range's sourceRows, in parallel. read may be called by many goroutines.
func (t *table) scanSource(ctx context.Context, query func(rows string) string, read func(context.Context, source.Range, *source.Rows) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(t.Workers)
	for _, r := range t.ranges {
		group.Go(func() (err error) {
			conn := <-t.sessions
			defer func() { t.sessions <- conn }()
			if err := ctx.Err(); err != nil {
				return err
			}
			if conn == nil || conn.IsClosed() {
				if conn, err = t.Database.Connect(ctx); err != nil {
					return err
				}
			}
			return t.Snapshot.CopyQuery(ctx, conn, r, query(t.sourceRows(r)), func(rows *source.Rows) error { return read(ctx, r, rows) })
		})
	}
	return group.Wait()
}
