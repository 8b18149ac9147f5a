package apply

import (
	"context"
	"slices"

	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
)

// freeNames drops and renames lake tables before any is made, so that tables can trade names or take the place of others.
func freeNames(ctx context.Context, tx *lake.Tx, tables []*plan.Table) error {
	renames := map[lake.Name]string{}
	for _, t := range tables {
		for _, rename := range t.KeptRenames {
			if !rename.IsView {
				renames[rename.From] = rename.To.Name.Table
			} else if err := tx.Remake(ctx, rename.From, true, rename.To, nil); err != nil {
				return err
			}
		}
		for _, name := range t.Drop {
			if err := tx.Drop(ctx, name); err != nil {
				return err
			}
		}
		for _, name := range t.DropViews {
			if err := tx.DropView(ctx, name); err != nil {
				return err
			}
		}
		if t.From != t.Name() {
			renames[t.From] = t.LakeTable
		}
		if step := t.HistoryStep; t.KeepsHistory() && !step.Create && step.From != t.History.Name() {
			renames[step.From] = t.History.LakeTable
		}
	}
	return tx.Rename(ctx, renames)
}

// MissingSchemas returns the lake schemas that a plan's new tables need. They must be made ahead of the tables, because
// DuckLake chooses the folder that their files go in.
func MissingSchemas(p *plan.Plan) (schemas []string) {
	for _, t := range p.Tables {
		if t.Folder == "" && !slices.Contains(schemas, t.LakeSchema) {
			schemas = append(schemas, t.LakeSchema)
		}
	}
	return schemas
}

// CreateSchemas makes those that do not exist.
func CreateSchemas(ctx context.Context, tx *lake.Tx, schemas []string) error {
	for _, schema := range schemas {
		if err := tx.CreateSchema(ctx, schema); err != nil {
			return err
		}
	}
	return nil
}

// CommitSchemas makes the missing schemas. If it has committed anything, the plan must be made again.
func (a *Applier) CommitSchemas(ctx context.Context, w *Work) (committed bool, err error) {
	schemas := MissingSchemas(w.Plan)
	if len(schemas) == 0 {
		return false, nil
	}
	return true, a.Commit(ctx, a.headAt(w, a.State.Head.Position), nil, "make schemas for", func(tx *lake.Tx) error {
		return CreateSchemas(ctx, tx, schemas)
	})
}
