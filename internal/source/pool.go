package source

import (
	"context"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"
)

// Pool runs queries side by side on a few sessions, which it opens when they are first needed. It is safe for concurrent use.
type Pool struct {
	source *Source
	// idle holds each session that is not in use, and nil for each that has not been opened.
	idle chan *pgx.Conn
}

// NewPool returns a pool of up to so many sessions, which must be closed.
func (s *Source) NewPool(size int) *Pool {
	p := &Pool{source: s, idle: make(chan *pgx.Conn, size)}
	for range size {
		p.idle <- nil
	}
	return p
}

// Each calls use with each number below n, up to the first call that fails.
func (p *Pool) Each(ctx context.Context, n int, use func(ctx context.Context, conn *pgx.Conn, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(cap(p.idle))
	for i := range n {
		group.Go(func() (err error) {
			conn := <-p.idle
			defer func() { p.idle <- conn }()
			if err := ctx.Err(); err != nil {
				return err
			}
			if conn == nil || conn.IsClosed() {
				if conn, err = p.source.Connect(ctx); err != nil {
					return err
				}
			}
			return use(ctx, conn, i)
		})
	}
	return group.Wait()
}

// Close ends the sessions.
func (p *Pool) Close(ctx context.Context) {
	for range cap(p.idle) {
		if conn := <-p.idle; conn != nil {
			Close(ctx, conn.PgConn())
		}
	}
}
