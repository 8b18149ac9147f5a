package apply

import (
	"context"

	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/lake/vortex"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// purging takes columns that are now hidden out of the lake tables of a retired table.
type purging struct {
	plan.Purging
	// view is what a Vortex table shows afterwards, if it loses a column.
	view *lake.Table
}

// preparePurging writes the files of the Vortex tables, and adds the records as they are afterwards.
func (a *Applier) preparePurging(ctx context.Context, planned *plan.Plan, records map[uint32]*state.Record) (all []purging, err error) {
	for _, purge := range planned.Purging {
		p := purging{Purging: purge}
		record := &p.Record
		if record.Vortex != nil && len(record.Columns) > 0 && len(record.LakeColumns()) < len(p.Before.LakeColumns()) {
			p.view = &lake.Table{Name: record.Name(), Columns: record.LakeColumns(), Folder: record.Vortex.Folder}
			file, err := vortex.Alter(ctx, a.Lake, p.Before.LakeColumns(), *p.view, record.Vortex.Files, lake.Alteration{})
			if err != nil {
				return nil, err
			}
			record.Vortex = &state.Vortex{Folder: p.view.Folder}
			if file.Path != "" {
				record.Vortex.Files = []lake.File{file}
			}
		}
		records[record.Source.OID] = new(record.Stored())
		all = append(all, p)
	}
	return all, nil
}

func (p purging) apply(ctx context.Context, tx *lake.Tx) error {
	for _, step := range p.Purges {
		var err error
		switch {
		case p.Before.Vortex == nil || step.Table.Name != p.Before.Name():
			err = tx.Purge(ctx, step.Table, step.Drop)
		case p.view != nil:
			err = vortex.Publish(ctx, tx, *p.view, p.Record.Vortex.Files)
		default:
			err = tx.DropView(ctx, step.Table.Name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
