package maintain

import (
	"context"
	"fmt"
	"path"
	"strings"

	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/lake/maintain/internal/compaction"
)

// staleRows is the rows of a rewrite's new files that commits have deleted from the old ones since they were copied.
//
// They are found by a mark, which is a hash of some columns: a row is stale if no row that is left has its mark. A row
// that is left is thus never stale, whatever the columns. Equal marks can only hide a stale row, which a count reveals.
type staleRows struct {
	// table is a temporary one with the mark of each, and is "" if there are none.
	table string
	// perFile counts them by the name of the new file.
	perFile map[string]int64
}

const (
	// fileColumn is longer than a name in Postgres can be.
	fileColumn = "lakeferry_path_of_the_new_file_that_a_compaction_has_copied_the_row_to"
	// firstLocalRowID is where DuckLake starts to number the rows that a transaction adds to a table, until it commits.
	firstLocalRowID = 1_000_000_000_000_000_000
)

// copies returns the relation of the written rows.
func (r *rewrite) copies() string {
	paths := lake.Paths(r.written)
	for i, file := range paths {
		paths[i] = duck.Glob(file)
	}
	return fmt.Sprintf("read_parquet([%s], hive_partitioning = false, filename = '%s')", strings.Join(paths, ", "), fileColumn)
}

// chooseMark takes as few leading columns as tell the written rows apart, or else all. Most tables begin with their key.
func (r *rewrite) chooseMark(ctx context.Context, s lake.Session) error {
	columns, err := lake.Columns(ctx, s, r.table.Name)
	if err != nil {
		return err
	}
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = duck.Ident(c.Name)
	}
	for n := 1; ; n *= 2 {
		r.mark = "hash(" + strings.Join(names[:min(n, len(names))], ", ") + ")"
		if n >= len(names) {
			return nil
		}
		distinct, err := s.Count(ctx, "SELECT count(DISTINCT "+r.mark+") FROM "+r.copies())
		r.trim()
		if err != nil || distinct == lake.CountRows(r.written) {
			return err
		}
	}
}

// findStale reports false if the marks do not find all stale rows, as when one of two equal rows was deleted.
func (r *rewrite) findStale(ctx context.Context, tx *lake.Tx) (stale staleRows, exact bool, err error) {
	missing := lake.CountRows(r.written) - r.files.Live()
	if missing <= 0 {
		return stale, missing == 0, nil
	}
	if r.mark == "" {
		if err := r.chooseMark(ctx, tx); err != nil {
			return stale, false, err
		}
	}
	stale = staleRows{table: tx.TempTable("stale"), perFile: map[string]int64{}}
	found, err := tx.Count(ctx, fmt.Sprintf(`CREATE TEMP TABLE %[1]s AS
		FROM (SELECT %[2]s AS mark, %[3]s AS file FROM %[4]s) ANTI JOIN (SELECT %[2]s AS mark FROM %[5]s WHERE %[6]s) USING (mark)`,
		stale.table, r.mark, fileColumn, r.copies(), r.table.Name.SQL(), r.shape.rowsOf(r.files)))
	r.trim()
	if err != nil || found != missing {
		return stale, false, err
	}
	var file string
	var rows int64
	err = tx.Each(ctx, "SELECT file, count(*) FROM "+stale.table+" GROUP BY ALL", []any{&file, &rows}, func() {
		stale.perFile[path.Base(file)] = rows
	})
	return stale, true, err
}

// fills reports whether all rows of a new file are stale.
func (s staleRows) fills(f lake.File) bool { return s.perFile[path.Base(f.Path)] == f.Rows }

// delete removes the stale rows from the files that the transaction has just added, after some other rows, and counts them.
func (s staleRows) delete(ctx context.Context, tx *lake.Tx, r *rewrite, addedBefore int64) (int64, error) {
	if s.table == "" {
		return 0, nil
	}
	added := make(compaction.Group, len(r.written))
	next := firstLocalRowID + addedBefore
	for i, f := range r.written {
		added[i] = compaction.File{Name: path.Base(f.Path), FirstRowID: next, Rows: f.Rows}
		next += f.Rows
	}
	return tx.Count(ctx, fmt.Sprintf("DELETE FROM %s WHERE (%s) AND %s IN (SELECT s.mark FROM %s s)",
		r.table.Name.SQL(), r.shape.rowsOf(added), r.mark, s.table))
}
