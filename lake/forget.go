package lake

import (
	"context"
	"fmt"
)

// DropState removes the tables that hold a pipeline's state, after which the lake knows nothing of the pipeline. The
// caller must hold a lock that keeps its other writers out.
func (l *Lake) DropState(ctx context.Context, state *State) error {
	_, err := l.Transact(ctx, "", func(tx *Tx) error {
		return tx.Exec(ctx, "DROP TABLE IF EXISTS "+state.head().SQL(), "DROP TABLE IF EXISTS "+state.records().SQL())
	})
	if err != nil {
		return fmt.Errorf("drop the state of pipeline %s: %w", state.pipeline, err)
	}
	return nil
}
