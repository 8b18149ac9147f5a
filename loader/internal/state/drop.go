package state

import (
	"context"

	"github.com/lakeferry/lakeferry/lake"
)

// Drop removes one of the lake tables that the record claims. That of a Vortex table is a view.
func (r Record) Drop(ctx context.Context, tx *lake.Tx, name lake.Name) error {
	if r.Vortex != nil && name == r.Name() {
		return tx.DropView(ctx, name)
	}
	return tx.Drop(ctx, name)
}
