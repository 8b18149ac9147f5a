package load

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/lakeferry/lakeferry/bench/internal/engine"
	"github.com/lakeferry/lakeferry/internal/duck"
)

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
