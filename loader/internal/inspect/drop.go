package inspect

import (
	"context"
	"errors"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/term"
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
	t, err := findTarget(ctx, l, pipeline, name)
	if err != nil {
		return done, err
	}
	if !t.record.Retired {
		return done, fault.New(fault.Usage, fault.TableNotRetired, "%s is not retired", t).
			WithHint("drop it at the source or leave it out with %s, and run %s first", term.Tables, term.Sync)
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
	found := Dropping{Pipeline: t.state.Pipeline(), Source: t.sourceName(), Remembered: t.state.Remembers(record)}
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
	if _, exists := catalog.Lookup(t.state.OriginalsTable()); exists && !t.state.HasNamesake(record) {
		found.Originals, err = l.Count(ctx, "SELECT count(*) "+t.state.FromOriginals(record.Source))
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
		if found.Originals > 0 && !now.HasNamesake(t.record) {
			done.Originals, err = t.deleteOriginals(ctx, tx, catalog)
		}
		return err
	})
	if err != nil {
		return Dropping{}, err
	}
	return done, nil
}

func (t target) deleteOriginals(ctx context.Context, tx *lake.Tx, catalog lake.Catalog) (deleted int64, err error) {
	tx.Touch(catalog.FolderOf(t.state.OriginalsTable()))
	originals := t.state.FromOriginals(t.record.Source)
	parts, err := tx.SplitByFile(ctx, lake.Table{Columns: state.OriginalColumns()}.Has, originals)
	if err != nil {
		return 0, err
	}
	for _, part := range parts {
		n, err := tx.Delete(ctx, "DELETE "+originals+" AND ("+part+")")
		if err != nil {
			return 0, err
		}
		deleted += n
	}
	return deleted, nil
}
