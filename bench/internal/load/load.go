// Package load runs pgbench's transaction at full speed, and measures how long each takes to show in a lake.
package load

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/lakeferry/lakeferry/bench/internal/engine"
	"github.com/lakeferry/lakeferry/bench/internal/scratch"
	"github.com/lakeferry/lakeferry/bench/internal/workload"
	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
)

// firstID is above the ids of the rows that history starts with.
const firstID = 1000

// Load is some clients, and what is known of their transactions. Client c's nth has the id firstID + n*clients + c.
type Load struct {
	space    *scratch.Space
	accounts int64

	mu sync.Mutex
	// unseen holds the commit times of each client's transactions after the first seen[c].
	unseen [][]time.Time
	seen   []int64
	lags   []time.Duration
}

// New prepares a load on the tables of the follow workload.
func New(space *scratch.Space, accounts int64, clients int) *Load {
	return &Load{space: space, accounts: accounts, unseen: make([][]time.Time, clients), seen: make([]int64, clients)}
}

// Run has each client make transactions, one after the other, until a time. Each makes its last one only after
// Watch has seen some in the lake, so that a follower is past its first catch-up when it is asked to stop.
func (l *Load) Run(ctx context.Context, until time.Time) error {
	group, ctx := errgroup.WithContext(ctx)
	for client := range l.unseen {
		group.Go(func() error { return pg.Explain(l.runClient(ctx, client, until), "run the load") })
	}
	return group.Wait()
}

func (l *Load) runClient(ctx context.Context, client int, until time.Time) error {
	conn, err := scratch.Connect(ctx, l.space.URL)
	if err != nil {
		return err
	}
	defer source.Close(ctx, conn.PgConn())
	if _, err := conn.Exec(ctx, "SET search_path = "+pg.Ident(l.space.Name)); err != nil {
		return err
	}
	random := rand.New(rand.NewPCG(1, uint64(client)))
	for id := int64(firstID + client); ; id += int64(len(l.seen)) {
		last := time.Now().After(until) && l.anySeen()
		if err := l.transfer(ctx, conn, random, id); err != nil || last {
			return err
		}
	}
}

func (l *Load) anySeen() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.lags) > 0
}

// transfer sends each statement by itself, as `pgbench -M prepared` does.
func (l *Load) transfer(ctx context.Context, conn *pgx.Conn, random *rand.Rand, id int64) error {
	account := 1 + random.Int64N(l.accounts)
	teller := 1 + random.IntN(workload.Tellers)
	branch := 1 + random.IntN(workload.Branches)
	delta := random.IntN(10001) - 5000
	return pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) (err error) {
		exec := func(statement string, args ...any) {
			if err == nil {
				_, err = tx.Exec(ctx, statement, args...)
			}
		}
		exec("UPDATE accounts SET balance = balance + $1 WHERE id = $2", delta, account)
		exec("SELECT balance FROM accounts WHERE id = $1", account)
		exec("UPDATE tellers SET balance = balance + $1 WHERE id = $2", delta, teller)
		exec("UPDATE branches SET balance = balance + $1 WHERE id = $2", delta, branch)
		exec("INSERT INTO history VALUES ($1, $2, $3, $4, $5, localtimestamp)", id, teller, branch, account, delta)
		// The time is taken just before COMMIT, so that the lake cannot show a transaction that has none.
		l.mu.Lock()
		defer l.mu.Unlock()
		client := (id - firstID) % int64(len(l.seen))
		l.unseen[client] = append(l.unseen[client], time.Now())
		return err
	})
}

const (
	// pollEvery is the resolution of a lag. Looking more often would take CPU time from what is measured.
	pollEvery = 50 * time.Millisecond
	// patience is how long the lake may show nothing new while it lacks a transaction.
	patience = 2 * time.Minute
)

// Watch reads a lake until done is closed and the lake shows every transaction. It returns, in ascending order, how
// long each took from its commit to the end of the first query that found it.
func (l *Load) Watch(ctx context.Context, lake *engine.Engine, done <-chan struct{}) ([]time.Duration, error) {
	var snapshot int64
	var finished bool
	progress := time.Now()
	for !finished || l.waiting() {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-done:
			finished = true
			done = nil
		case <-time.After(pollEvery):
		}
		before := snapshot
		known := len(l.lags)
		err := lake.QueryRowContext(ctx, "SELECT max(snapshot_id) FROM __ducklake_metadata_lake.ducklake_snapshot").Scan(&snapshot)
		if err == nil && snapshot != before {
			err = l.look(ctx, lake)
		}
		switch {
		case err != nil:
			return nil, fmt.Errorf("read the lake: %w", err)
		case len(l.lags) > known:
			progress = time.Now()
		case time.Since(progress) > patience:
			return nil, fmt.Errorf("the lake has shown no new transaction for %s", patience)
		}
	}
	slices.Sort(l.lags)
	return l.lags, nil
}

func (l *Load) waiting() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.ContainsFunc(l.unseen, func(times []time.Time) bool { return len(times) > 0 })
}

// look counts each client's transactions in the lake. The limit on id spares it the older files.
func (l *Load) look(ctx context.Context, lake *engine.Engine) error {
	clients := int64(len(l.seen))
	from := slices.Min(l.seen)
	rows, err := lake.QueryContext(ctx, fmt.Sprintf("SELECT (id - %d) %% %d, count(*) FROM %s WHERE id >= %d GROUP BY 1",
		firstID, clients, duck.Ident("lake", l.space.Name, "history"), firstID+from*clients))
	if err != nil {
		return err
	}
	defer rows.Close()
	for now := time.Now(); rows.Next(); {
		var client, count int64
		if err := rows.Scan(&client, &count); err != nil {
			return err
		}
		if err := l.see(client, from+count, now); err != nil {
			return err
		}
	}
	return rows.Err()
}

func (l *Load) see(client, total int64, now time.Time) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	more := total - l.seen[client]
	if more < 0 || more > int64(len(l.unseen[client])) {
		return fmt.Errorf("it shows %d of a client's transactions, after %d, and %d more were made", total, l.seen[client], len(l.unseen[client]))
	}
	for _, committed := range l.unseen[client][:more] {
		l.lags = append(l.lags, now.Sub(committed))
	}
	l.unseen[client] = l.unseen[client][more:]
	l.seen[client] = total
	return nil
}
