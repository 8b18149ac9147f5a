package loader

import (
	"context"
	"slices"

	"github.com/lakeferry/lakeferry/lake/vortex"

	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// checkVortex fails if a table cannot be kept in Vortex files in this lake.
func (r *run) checkVortex(t *plan.Table) error {
	if t.Vortex == nil || r.lake == nil {
		return nil
	}
	return vortex.Check(r.lake, t.Lake())
}

// prepareVortex writes the files of the Vortex tables that a commit changes, and lists them in their records. The view
// is replaced in the same commit as the record, so a file is in both or in neither.
func (r *round) prepareVortex(ctx context.Context, tables []*plan.Table, records map[uint32]*state.Record) error {
	for _, t := range tables {
		p, oid := r.pendingOf(t), t.Source.OID
		if p.published = nil; t.Vortex == nil || !p.copied && len(p.merges) == 0 && !t.Reshaped() {
			continue
		}
		files, err := r.vortexFiles(ctx, t, p)
		if err != nil {
			return r.explain(t, err)
		}
		if records[oid] == nil {
			records[oid] = new(r.state.Records[oid])
		}
		p.published = &state.Vortex{Folder: t.Folder, Files: files}
		records[oid].Vortex = p.published
	}
	return nil
}

func (r *round) vortexFiles(ctx context.Context, t *plan.Table, p *pending) (files []lake.File, err error) {
	table := t.Lake()
	if !t.Copies() {
		files = slices.Clone(r.state.Records[t.Source.OID].Vortex.Files)
	}
	if len(t.Alter.Add)+len(t.Alter.Drop) > 0 && len(files) > 0 {
		altered, err := vortex.Alter(ctx, r.lake, t.Before.LakeColumns(), table, files, t.Alter)
		if err != nil {
			return nil, err
		}
		files = []lake.File{altered}
	}
	// What comes before the last TRUNCATE is not worth writing.
	merges := p.merges
	for i, c := range p.merges {
		if c.Truncate {
			files, merges = nil, p.merges[i:]
		}
	}
	for _, c := range merges {
		file, err := vortex.WriteStaged(ctx, r.lake, table, c.Inserts)
		if err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	files = slices.DeleteFunc(append(files, p.vortex...), func(f lake.File) bool { return f.Path == "" })
	if r.cfg.NoCompact {
		return files, nil
	}
	return vortex.Merge(ctx, r.lake, table, files)
}

// drop removes one of the lake tables that a record claims.
func drop(ctx context.Context, tx *lake.Tx, record state.Record, name lake.Name) error {
	if record.Vortex != nil && name == record.Name() {
		return tx.DropView(ctx, name)
	}
	return tx.Drop(ctx, name)
}
