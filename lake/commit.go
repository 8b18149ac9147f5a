package lake

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/lakeferry/lakeferry/fault"
)

// replayFor limits how long a commit keeps losing to other writers.
const replayFor = 2 * time.Minute

// Commit runs apply and stores the update to the pipeline's state in one transaction, and brings state up to date.
//
// It fails if another process has committed for the pipeline since state was read. If a writer of other tables gets in
// the way, apply runs again, so it must have no effects outside tx. After an error the commit may or may not have
// landed: read the state again, and leave the files that apply added to Sweep.
func (l *Lake) Commit(ctx context.Context, state *State, update Update, apply func(tx *Tx) error) error {
	records, err := l.stageRecords(ctx, update.Records)
	if err != nil {
		return err
	}
	token := rand.Text()
	snapshot, err := l.replay(ctx, func(tx *Tx) error {
		tx.touch(state.folder)
		if err := tx.fence(ctx, state); err != nil {
			return err
		}
		if err := apply(tx); err != nil {
			return err
		}
		return tx.writeState(ctx, state, token, update, records)
	})
	if err == nil {
		state.Snapshot = snapshot
		state.accept(token, update)
	}
	return errors.Join(err, records.Drop(ctx))
}

// replay runs a transaction until it does not lose a race, and returns the snapshot that it made.
func (l *Lake) replay(ctx context.Context, statements func(tx *Tx) error) (snapshot int64, err error) {
	wait := backoff.NewExponentialBackOff()
	wait.InitialInterval, wait.MaxInterval = 20*time.Millisecond, 2*time.Second
	began := time.Now()
	nextLog := began.Add(2 * time.Second)
	for lost := 0; ; lost++ {
		starving := lost >= 8 || lost >= 2 && time.Since(began) > replayFor/4
		var last *Tx
		err := l.transact(ctx, func(tx *Tx) error {
			if last = tx; starving {
				if err := tx.allowRebase(ctx); err != nil {
					return err
				}
			}
			return statements(tx)
		})
		switch {
		case err == nil:
			return last.snapshot, nil
		case hasCode(err, fault.MemoryExhausted) && l.starve(ctx):
			// Each thread holds a row group several times over, so wide rows may yet fit with one.
		case !lostRace(err):
			return 0, err
		case starving && time.Since(began) > replayFor:
			return 0, fault.New(fault.Retry, fault.LakeLocked, "other writers got in the way %d times: %w", lost+1, err).
				WithHint("keep other programs from writing to the mirrored tables, or from holding the catalog for long")
		case time.Now().After(nextLog):
			l.opts.log().Warn("another program is writing to the lake; trying again", "why", err.Error())
			nextLog = time.Now().Add(replayFor / 4)
		}
		select {
		case <-time.After(wait.NextBackOff()):
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

// allowRebase lets DuckLake move this transaction on top of the commits that came in between, instead of failing it.
// No other lakeferry can be among those, so the fence still holds.
func (tx *Tx) allowRebase(ctx context.Context) error {
	if !tx.lake.starved.Swap(true) {
		tx.lake.warn("other programs commit to the lake so often that lakeferry lets DuckLake merge its commits with theirs; " +
			"tables are right, but time travel to one of their snapshots can show lakeferry's next deletes early")
	}
	return exec(ctx, tx.conn, "SET SESSION ducklake_max_retry_count = 50", "SET SESSION ducklake_retry_wait_ms = 10", "SET SESSION ducklake_retry_backoff = 1.05")
}
