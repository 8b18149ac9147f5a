// Package load runs pgbench's transaction at full speed, and measures how long each takes to show in a lake.
package load

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/lakeferry/lakeferry/bench/internal/scratch"
	"github.com/lakeferry/lakeferry/bench/internal/workload"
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

// Run has each client make transactions, one after the other, until a time. Each makes at least one.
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
		if err := l.transfer(ctx, conn, random, id); err != nil || time.Now().After(until) {
			return err
		}
	}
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
