package lake

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/lakeferry/lakeferry/internal/duck"
)

// PublishVortex creates or replaces the view that shows the rows of files as table t. It fails if a table has the name.
// The files must have been written for columns of the same types, in the same order.
func (tx *Tx) PublishVortex(ctx context.Context, t Table, files []VortexFile) error {
	if err := tx.lake.CheckVortex(t); err != nil {
		return err
	}
	query, err := tx.lake.selectVortex(ctx, t, files)
	if err != nil {
		return err
	}
	names := make([]string, len(t.Columns))
	for i, c := range t.Columns {
		names[i] = duck.Ident(c.Name)
	}
	if t.Folder != "" {
		tx.Touch(t.Folder)
	}
	return tx.Exec(ctx, fmt.Sprintf("CREATE OR REPLACE VIEW %s (%s) AS %s", t.Name.SQL(), strings.Join(names, ", "), query))
}

// DropView removes a view. Earlier snapshots still show it.
func (tx *Tx) DropView(ctx context.Context, name Name) error {
	return tx.Exec(ctx, "DROP VIEW "+name.SQL())
}

// vortexMark is in the text of each view that PublishVortex makes.
const vortexMark = "Vortex file of this table"

// opaque hides a column from DuckDB's optimizer, which moves nothing past a call of error. Filters that reach
// read_vortex go wrong on NOT IN with NULLs, on NaN and on -0, and its statistics leave NaN out.
const opaque = "CASE WHEN %[1]s IS NULL OR %[1]s IS NOT NULL THEN %[2]s ELSE error('unreachable') END"

// selectVortex returns the query that reads files as t's columns, under their staged names, and prepares DuckDB for it.
func (l *Lake) selectVortex(ctx context.Context, t Table, files []VortexFile) (string, error) {
	forms, err := vortexFormsOf(t)
	if err != nil {
		return "", err
	}
	var paths []string
	var rows int64
	for _, file := range files {
		if file.Path != "" {
			paths, rows = append(paths, duck.Literal(file.Path)), rows+file.Rows
		}
	}
	columns := make([]string, len(t.Columns))
	for i, c := range t.Columns {
		value, stored := "NULL", "f."+StagedColumn(i)
		if len(paths) > 0 {
			value = fmt.Sprintf(opaque, stored, fill(forms[i].restore, stored))
		}
		columns[i] = fmt.Sprintf("CAST(%s AS %s) AS %s", value, c.Type, StagedColumn(i))
	}
	query := "SELECT " + strings.Join(columns, ", ")
	if len(paths) == 0 {
		return query + " WHERE 'no " + vortexMark + "' IS NULL", nil
	}
	// read_vortex passes over a file that is missing, so the rows are counted, which reads only the footers.
	return fmt.Sprintf("%[1]s FROM %[2]s f WHERE (SELECT CASE WHEN count(*) = %[3]d THEN true ELSE error('a %[4]s is missing') END FROM %[2]s)",
		query, "read_vortex(["+strings.Join(paths, ", ")+"])", rows, vortexMark), l.loadVortex(ctx)
}

// hasVortexViews reports whether a view of any snapshot reads Vortex files.
func (l *Lake) hasVortexViews(ctx context.Context) (bool, error) {
	n, err := l.Count(ctx, "SELECT count(*) FROM (FROM "+metadata+".ducklake_view WHERE contains(sql, 'read_vortex') LIMIT 1)")
	return n > 0, err
}

var lacksVortex = regexp.MustCompile(`^Table Function with name "?read_vortex\b`)

// withViews calls read, and once more if it needed the Vortex extension, which takes long to load.
func (l *Lake) withViews(ctx context.Context, read func() error) error {
	err := read()
	if f := dissect(err); f.kind != "Catalog" || !lacksVortex.MatchString(f.core) {
		return err
	}
	if err := l.loadVortex(ctx); err != nil {
		return err
	}
	return read()
}
