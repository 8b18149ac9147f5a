package loader

import (
	"context"

	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
)

// spareNames marks the columns in which no row has an object that was renamed or dropped since the last run. That takes
// one scan at the source, and spares the table a copy.
func (r *run) spareNames(ctx context.Context, tables []source.Table) error {
	for _, t := range tables {
		before, known := r.state.Records[t.OID]
		if !known || !before.Streamed() || r.stale[t.OID].Kind != 0 {
			continue
		}
		for num := range t.ObjectNames.Columns {
			changed, _ := t.ObjectNames.Changed(before.Source.ObjectNames, num)
			if len(changed) == 0 {
				continue
			}
			held, err := r.holdsObjects(ctx, t, num, changed)
			if err != nil {
				return err
			}
			t.ObjectNames.Spared[num] = !held
		}
	}
	return nil
}

// holdsObjects takes a table that the source refuses to read for one that holds them. Its copy then says what is wrong.
func (r *run) holdsObjects(ctx context.Context, t source.Table, num int16, objects map[uint32][]uint32) (bool, error) {
	for _, leaf := range t.Leaves() {
		held, err := source.Holds(ctx, r.control, leaf, t.Attribute(num).Name, t.ObjectNames.Columns[num], objects)
		if err != nil && (pg.Code(err) == "" || r.control.IsClosed()) {
			return false, pg.Explain(err, "look for renamed objects in "+leaf.String())
		}
		if held || err != nil {
			return true, nil
		}
	}
	return false, nil
}
