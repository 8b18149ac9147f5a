package inspect

import (
	"context"
	"errors"
	"fmt"

	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/state"
	"github.com/lakeferry/lakeferry/loader/internal/upkeep"
)

// Dropping lists what goes with a retired table.
type Dropping struct {
	Pipeline string
	Source   state.SourceName
	// Tables holds the lake tables that are still the pipeline's.
	Tables []lake.Name
	// Originals counts the originals of unfit values.
	Originals int64
	// Remembered is set if the state goes on knowing what was hidden of the table.
	Remembered bool
}

// Dropper removes a retired table from a lake. It opens no source, and so cannot lock the pipeline.
type Dropper struct {
	Lake    lake.Options
	Iceberg *upkeep.Iceberg
	// Confirm is shown what would go. If it returns an error, nothing does.
	Confirm func(Dropping) error
}

// Drop looks for the table in one pipeline, or in all if that is empty. It removes everything in one commit.
func (d Dropper) Drop(ctx context.Context, pipeline, table string) (done Dropping, err error) {
	name, err := parseTable(table)
	if err != nil {
		return done, err
	}
	l, err := lake.Open(ctx, d.Lake)
	if err != nil {
		return done, err
	}
	defer func() { err = errors.Join(err, l.Close()) }()
	states, err := readStates(ctx, l, pipeline)
	if err != nil {
		return done, err
	}
	t, err := findRetired(states, name)
	if err != nil {
		return done, err
	}
	intent, _, err := t.survey(ctx, l)
	if err != nil {
		return done, err
	}
	if err := d.Confirm(intent); err != nil {
		return done, err
	}
	if done, err = t.drop(ctx, l); err == nil {
		d.Iceberg.Withdraw(ctx, l, t.state)
	}
	return done, err
}

// survey says what would go, and returns the catalog that it has gone by.
func (t target) survey(ctx context.Context, l *lake.Lake) (Dropping, lake.Catalog, error) {
	record := t.record
	found := Dropping{
		Pipeline: t.state.Pipeline(), Source: state.SourceName{Schema: record.Source.Schema, Table: record.Source.Name},
		Remembered: t.state.Remembers(record),
	}
	catalog, err := l.Catalog(ctx)
	if err != nil {
		return found, catalog, err
	}
	if record.Owns(catalog) {
		found.Tables = append(found.Tables, record.Name())
	}
	for _, side := range record.SideTables() {
		if _, owned := catalog.Claimed(side.Name(), record.Settled()); owned {
			found.Tables = append(found.Tables, side.Name())
		}
	}
	if _, exists := catalog.Lookup(t.state.OriginalsTable()); exists && !t.hasNamesake(t.state) {
		found.Originals, err = l.Count(ctx, "SELECT count(*) "+t.originals())
	}
	return found, catalog, err
}

// drop surveys anew, because a person may have taken long to confirm.
func (t target) drop(ctx context.Context, l *lake.Lake) (Dropping, error) {
	if err := l.Shield(ctx, t.state.Claims()); err != nil {
		return Dropping{}, err
	}
	found, catalog, err := t.survey(ctx, l)
	if err != nil {
		return Dropping{}, err
	}
	done := found
	err = t.state.Remove(ctx, l, t.record, func(tx *lake.Tx, now *state.State) (err error) {
		for _, name := range found.Tables {
			if err := t.record.Drop(ctx, tx, name); err != nil {
				return err
			}
		}
		done.Originals = 0
		if found.Originals > 0 && !t.hasNamesake(now) {
			done.Originals, err = t.deleteOriginals(ctx, tx, catalog)
		}
		return err
	})
	if err != nil {
		return Dropping{}, err
	}
	return done, nil
}

// hasNamesake reports whether another table has the same name at the source. Originals go by that name, so they may be its.
func (t target) hasNamesake(s *state.State) bool {
	own := t.record.Source
	for oid, other := range s.Records {
		if oid != own.OID && !other.Removed && other.Source.Schema == own.Schema && other.Source.Name == own.Name {
			return true
		}
	}
	return false
}

// originals returns the FROM and WHERE of the table's originals. concat keeps the names out of DuckLake's search for
// files, which would replace a placeholder in them.
func (t target) originals() string {
	return fmt.Sprintf("FROM %s t WHERE concat(t.source_schema) = %s AND concat(t.source_table) = %s",
		t.state.OriginalsTable().SQL(), duck.Literal(t.record.Source.Schema), duck.Literal(t.record.Source.Name))
}

func (t target) deleteOriginals(ctx context.Context, tx *lake.Tx, catalog lake.Catalog) (deleted int64, err error) {
	tx.Touch(catalog.FolderOf(t.state.OriginalsTable()))
	parts, err := tx.SplitByFile(ctx, lake.Table{Columns: state.OriginalColumns()}.Has, t.originals())
	if err != nil {
		return 0, err
	}
	for _, part := range parts {
		n, err := tx.Delete(ctx, "DELETE "+t.originals()+" AND ("+part+")")
		if err != nil {
			return 0, err
		}
		deleted += n
	}
	return deleted, nil
}
