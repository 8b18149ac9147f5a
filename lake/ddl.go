package lake

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/lake/internal/engine"
)

// CreateSchema makes a schema unless it exists.
func (tx *Tx) CreateSchema(ctx context.Context, schema string) error {
	return tx.Exec(ctx, "CREATE SCHEMA IF NOT EXISTS "+duck.Ident(Alias, schema))
}

// Create makes an empty table, whose Folder is empty or comes from Catalog.NewFolder. The error wraps ErrExists if the
// name is taken.
//
// Files are written before their table exists, and the catalog keeps a relative path only for those in the table's
// own folder. DuckLake names that folder after the table, or at random if the name is not plain. So a table with such a
// name is made under the name of its folder, and then renamed.
func (tx *Tx) Create(ctx context.Context, t Table) error {
	t = t.Whole()
	plain := Name{t.Name.Schema, path.Base(t.Folder)}
	if t.Folder == "" || plain == t.Name {
		return tx.create(ctx, t.Name, t.Columns)
	}
	// The transaction outlasts this error. Asking DuckDB for its tables would have it ask the catalog about each.
	if err := tx.create(ctx, plain, t.Columns); errors.Is(err, ErrExists) {
		return tx.create(ctx, t.Name, t.Columns) // its first files keep absolute paths
	} else if err != nil {
		return err
	}
	return tx.rename(ctx, plain, t.Name.Table)
}

// manyTables is the number of new tables from which a transaction's time goes to DuckLake's queries for each.
const manyTables = 20

func (tx *Tx) create(ctx context.Context, name Name, columns []Column) error {
	definitions := make([]string, len(columns))
	for i, c := range columns {
		definitions[i] = duck.Ident(c.Name) + " " + c.Type
	}
	if err := tx.define(ctx, fmt.Sprintf("CREATE TABLE %s (%s)", name.SQL(), strings.Join(definitions, ", "))); err != nil {
		if strings.Contains(err.Error(), "already exists") {
			return existsError{err}
		}
		return err
	}
	tx.filled[name] = true
	tx.redefined.changed[name.Folded()] = newDefinition(columns)
	if !tx.made[name] && len(tx.made)+1 == manyTables {
		tx.planFully = tx.lake.engine.PlanRoughly(ctx)
	}
	tx.made[name] = true
	return nil
}

// existsError is an ErrExists in DuckDB's own words.
type existsError struct{ error }

func (e existsError) Unwrap() []error { return []error{e.error, ErrExists} }

// Drop removes a table. Earlier snapshots still show it.
func (tx *Tx) Drop(ctx context.Context, name Name) error {
	tx.redefined.changed[name.Folded()] = nil
	return tx.Exec(ctx, "DROP TABLE "+name.SQL())
}

// DropView removes a view. Earlier snapshots still show it.
func (tx *Tx) DropView(ctx context.Context, name Name) error {
	return tx.Exec(ctx, "DROP VIEW "+name.SQL())
}

// Rename gives tables new names within their schemas, all at once, so that two may trade names.
func (tx *Tx) Rename(ctx context.Context, names map[Name]string) error {
	parked := map[Name]string{}
	for from, to := range names {
		spare := Name{from.Schema, tx.lake.engine.UniqueName("_lakeferry_renaming")}
		if err := tx.rename(ctx, from, spare.Table); err != nil {
			return err
		}
		parked[spare] = to
	}
	for from, to := range parked {
		if err := tx.rename(ctx, from, to); err != nil {
			return err
		}
	}
	return nil
}

func (tx *Tx) rename(ctx context.Context, from Name, to string) error {
	if tx.filled[from] {
		delete(tx.filled, from)
		tx.filled[Name{from.Schema, to}] = true
	}
	d, err := tx.definition(ctx, from)
	if err != nil {
		return err
	}
	tx.redefined.changed[Name{from.Schema, to}.Folded()] = d
	return tx.define(ctx, fmt.Sprintf("ALTER TABLE %s RENAME TO %s", from.SQL(), duck.Ident(to)))
}

// Alteration changes a table's columns without touching its files.
type Alteration struct {
	Drop []string
	// Rename maps old names to new ones. Columns may trade names.
	Rename map[string]string
	Add    []NewColumn
}

// NewColumn is a column to append.
type NewColumn struct {
	Column
	// Fill is the value that the existing rows get, as text that DuckDB casts to the column's type. Nil is NULL.
	Fill *string
}

var sortedByColumn = regexp.MustCompile(`(?s)^Cannot drop column ".*" - the table is sorted by this column[^"]*$`)

// Alter drops, renames and appends columns, in that order.
func (tx *Tx) Alter(ctx context.Context, name Name, a Alteration) error {
	var clauses, unpark []string
	for _, column := range a.Drop {
		clauses = append(clauses, "DROP COLUMN "+duck.Ident(column))
	}
	for from, to := range a.Rename {
		spare := tx.lake.engine.UniqueName("_lakeferry_renaming")
		clauses = append(clauses, fmt.Sprintf("RENAME COLUMN %s TO %s", duck.Ident(from), spare))
		unpark = append(unpark, fmt.Sprintf("RENAME COLUMN %s TO %s", spare, duck.Ident(to)))
	}
	clauses = append(clauses, unpark...)
	for _, c := range a.Add {
		clause := fmt.Sprintf("ADD COLUMN %s %s", duck.Ident(c.Name), c.Type)
		if c.Fill != nil {
			clause += " DEFAULT " + duck.Literal(*c.Fill)
		}
		clauses = append(clauses, clause)
	}
	if len(clauses) == 0 {
		return nil
	}
	before, err := tx.definition(ctx, name)
	if err != nil {
		return err
	}
	tx.redefined.changed[name.Folded()] = altered(before, a)
	for _, clause := range clauses {
		err := tx.define(ctx, "ALTER TABLE "+name.SQL()+" "+clause)
		if sortedByColumn.MatchString(engine.Dissect(err).Core) {
			return fault.New(fault.Act, fault.LakeUnsupported, "lake table %q.%q is sorted by a column that is to be dropped", name.Schema, name.Table).
				WithHint("run in DuckDB: ALTER TABLE %s RESET SORTED BY; the table setting sort_by sorts without that", name.SQL())
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Comment sets comments by column name, and the table's own under "". An empty text removes one.
func (tx *Tx) Comment(ctx context.Context, table Name, comments map[string]string) error {
	for _, column := range slices.Sorted(maps.Keys(comments)) {
		object := "TABLE " + table.SQL()
		text := "NULL"
		if column != "" {
			object = "COLUMN " + table.SQL() + "." + duck.Ident(column)
		}
		if comments[column] != "" {
			text = duck.Literal(duck.BreakPlaceholders(comments[column]))
		}
		if err := tx.Exec(ctx, "COMMENT ON "+object+" IS "+text); err != nil {
			return err
		}
	}
	return nil
}

// defining matches a statement that makes or alters something in the lake.
var defining = regexp.MustCompile(`(?i)^\s*(ALTER|COMMENT|CREATE(\s+OR\s+REPLACE)?\s+(TABLE|VIEW|MACRO))\b`)

// define runs such a statement.
func (tx *Tx) define(ctx context.Context, statement string) error {
	return tx.pins.Define(ctx, tx.lake.engine, tx.session, statement)
}
