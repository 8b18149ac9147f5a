package plan

import (
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// chooseFormat makes the table a Vortex table if the settings say so, and refuses what such a table cannot do.
func (t *Table) chooseFormat(s Settings) error {
	const hint = "use format: parquet for it"
	switch {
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

// placeVortex is place for a Vortex table. Its view is replaced, or dropped and made under another name.
func (in Input) placeVortex(t *Table, replaced *state.Record) {
	t.Create, t.From = true, t.Name()
	for _, old := range []*state.Record{t.Before, replaced} {
		switch {
		case old == nil || !old.Owns(in.Catalog):
			continue
		case t.strands(old):
			in.shelve(t, old)
			continue
		case old.Vortex == nil:
			t.Drop = append(t.Drop, old.Name())
			continue
		case old.Name() == t.Name():
			t.Create = false
		default:
			t.DropViews = append(t.DropViews, old.Name())
		}
		if old == t.Before && old.LakeSchema == t.LakeSchema {
			t.Vortex, t.Folder = old.Vortex, old.Vortex.Folder
		}
	}
	if t.Folder == "" && in.Catalog.HasSchema(t.LakeSchema) {
		t.Folder = in.Catalog.NewFolder(t.Name())
	}
}
