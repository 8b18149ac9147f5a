package lake

import (
	"context"
	"crypto/rand"
	"errors"
)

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
	snapshot, err := l.Transact(ctx, update.Message, func(tx *Tx) error {
		tx.Touch(state.folder)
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
