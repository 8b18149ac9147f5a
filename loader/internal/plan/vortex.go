package plan

import (
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// chooseFormat makes the table a Vortex table if the settings say so, and refuses what such a table cannot do.
func (t *Table) chooseFormat() error {
	const hint = "use format: parquet for it"
	switch s := t.settings; {
	case s.Format == "" || s.Format == "parquet":
		return nil
	case s.Format != "vortex":
		return fault.New(fault.Usage, fault.ConfigInvalid, "the format of %s cannot be %q", t.Source, s.Format).WithHint("use parquet or vortex")
	case t.Mode == state.Stream:
		return refuse(t.Source, "is streamed, and a Vortex table can take no updates or deletes", "give it mode append or refresh, or "+hint)
	case s.History || s.SoftDelete:
		return refuse(t.Source, "has history or soft_delete, which need updates that a Vortex table cannot take", "turn that off, or "+hint)
	case len(s.PartitionBy)+len(s.SortBy) > 0 || s.Compression != "" || s.FileBytes != 0:
		return refuse(t.Source, "has partition_by, sort_by, compression or file_size, which are for Parquet files", "leave them out, or "+hint)
	}
	t.Vortex = &state.Vortex{}
	return nil
}

// succeedView is for an earlier record of a Vortex table. Its view is replaced if it has the table's name, and else
// dropped. A table that stays in Vortex and in its schema keeps its files.
func (t *Table) succeedView(old *state.Record) {
	if t.Vortex != nil && old.Name() == t.Name() {
		t.Create = false
	} else {
		t.DropViews = append(t.DropViews, old.Name())
	}
	if t.Vortex != nil && old == t.Before && old.LakeSchema == t.LakeSchema {
		t.Vortex = old.Vortex
		t.Folder = old.Vortex.Folder
	}
}
