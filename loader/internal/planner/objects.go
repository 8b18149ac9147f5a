package planner

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
)

// spareNames marks the columns in which no row has an object that was renamed or dropped since the last run. That takes
// one scan at the source, and spares the table a copy.
func (p *Planner) spareNames(ctx context.Context, tables []source.Table) error {
	for _, t := range tables {
		before, known := p.replication.State.Records[t.OID]
		if _, stale := p.Findings.stale[t.OID]; !known || !before.Streamed() || stale {
			continue
		}
		for num := range t.ObjectNames.Columns {
			changed, _ := t.ObjectNames.Changed(before.Source.ObjectNames, num)
			if len(changed) == 0 {
				continue
			}
			held, err := holdsObjects(ctx, p.replication.Source.Control, t, num, changed)
			if err != nil {
				return err
			}
			t.ObjectNames.Spared[num] = !held
		}
	}
	return nil
}

// holdsObjects takes a table that the source refuses to read for one that holds them. Its copy then says what is wrong.
func holdsObjects(ctx context.Context, conn *pgx.Conn, t source.Table, num int16, objects map[uint32][]uint32) (bool, error) {
	for _, leaf := range t.Leaves() {
		held, err := source.Holds(ctx, conn, leaf, t.Attribute(num).Name, t.ObjectNames.Columns[num], objects)
		if err != nil && (pg.Code(err) == "" || conn.IsClosed()) {
			return false, pg.Explain(err, "look for renamed objects in "+leaf.String())
		}
		if held || err != nil {
			return true, nil
		}
	}
	return false, nil
}
