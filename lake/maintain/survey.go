package maintain

import (
	"context"
	"fmt"
	"strings"

	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/lake/internal/meta"
	"github.com/lakeferry/lakeferry/lake/maintain/internal/compaction"
)

// tableFiles is how a table's rows lie in files.
type tableFiles struct {
	id    int64
	files []compaction.File
	// lists holds, by the name of a file that several commits have deleted from, the path of its list of deleted rows.
	lists map[string]string
}

// survey reads the files of tables with one query of the catalog, and returns them by folded name. It leaves out a
// table without files, and one that somebody has partitioned. Its File.Listed is a guess: that the list has grown evenly,
// in each snapshot from its first delete to its last.
func survey(ctx context.Context, l *lake.Lake, tables []lake.Name) (map[lake.Name]tableFiles, error) {
	defer l.Engine().Serially(ctx)()
	wanted := make([]string, len(tables))
	for i, name := range tables {
		wanted[i] = "(lower(" + duck.Literal(name.Schema) + "), lower(" + duck.Literal(name.Table) + "))"
	}
	found := map[lake.Name]tableFiles{}
	var name lake.Name
	var id int64
	var f compaction.File
	var list string
	err := l.Each(ctx, fmt.Sprintf(`
		SELECT schema_name, table_name, t.table_id, parse_filename(f.path), f.begin_snapshot, coalesce(row_id_start, 0), record_count,
			f.file_size_bytes, coalesce(delete_count, 0), coalesce(delete_count * (coalesce(d.partial_max - d.begin_snapshot, 0) + 2) // 2, 0),
			if(d.partial_max IS NULL, '', %[4]s)
		FROM %[1]s.ducklake_schema s
		JOIN %[1]s.ducklake_table t USING (schema_id)
		SEMI JOIN (VALUES %[2]s) wanted(s, t) ON lower(schema_name) = wanted.s AND lower(table_name) = wanted.t
		ANTI JOIN (%[3]s) p ON p.table_id = t.table_id
		JOIN %[1]s.ducklake_data_file f ON f.table_id = t.table_id
		LEFT JOIN (FROM %[1]s.ducklake_delete_file WHERE end_snapshot IS NULL) d USING (data_file_id)
		WHERE s.end_snapshot IS NULL AND t.end_snapshot IS NULL AND f.end_snapshot IS NULL
		ORDER BY data_file_id`, meta.Schema, strings.Join(wanted, ", "), meta.PartitionedTables, meta.FullPath("d", l.DataPath())),
		[]any{&name.Schema, &name.Table, &id, &f.Name, &f.Added, &f.FirstRowID, &f.Rows, &f.Bytes, &f.Deleted, &f.Listed, &list},
		func() {
			f.Layout, f.Partition = meta.FilePlace(f.Name)
			table := found[name.Folded()]
			if table.lists == nil {
				table = tableFiles{id: id, lists: map[string]string{}}
			}
			table.files = append(table.files, f)
			table.lists[f.Name] = list
			found[name.Folded()] = table
		})
	if err != nil {
		return nil, fmt.Errorf("list the lake's files: %w", err)
	}
	return found, nil
}

// countListed replaces the guess at File.Listed with the truth, for the files that it would have rewritten. The guess is far
// too high where most snapshots are those of idle syncs or of other tables. It stays if a list cannot be read.
func (t tableFiles) countListed(ctx context.Context, l *lake.Lake, policy compaction.Policy) {
	for i, f := range t.files {
		if t.lists[f.Name] == "" || policy.Thorough || !policy.Worn(f) {
			continue
		}
		listed, err := l.Count(ctx, fmt.Sprintf(`SELECT sum(entries)::BIGINT FROM (
			SELECT sum(count(*)) OVER (ORDER BY _ducklake_internal_snapshot_id) AS entries
			FROM read_parquet(%s, hive_partitioning = false) GROUP BY _ducklake_internal_snapshot_id)`, duck.Glob(t.lists[f.Name])))
		if err == nil {
			t.files[i].Listed = listed
		}
	}
}

// shape is what a rewrite needs to know of a table's columns.
type shape struct {
	// version changes with every change of a column.
	version int64
	// A column of one of these names hides the one that DuckLake adds to each row.
	hidesFilename, hidesRowID bool
}

// readShapes returns the shapes of all tables, by id.
func readShapes(ctx context.Context, l *lake.Lake) (map[int64]shape, error) {
	shapes := map[int64]shape{}
	var id int64
	var s shape
	err := l.Each(ctx, `
		SELECT table_id, max(coalesce(end_snapshot, begin_snapshot)),
			bool_or(end_snapshot IS NULL AND lower(column_name) = 'filename'), bool_or(end_snapshot IS NULL AND lower(column_name) = 'rowid')
		FROM `+meta.Schema+`.ducklake_column GROUP BY ALL`,
		[]any{&id, &s.version, &s.hidesFilename, &s.hidesRowID}, func() { shapes[id] = s })
	return shapes, err
}

func (s shape) choose(policy compaction.Policy, files []compaction.File) []compaction.Group {
	if s.hidesFilename && s.hidesRowID {
		return policy.Whole(files)
	}
	return policy.Choose(files)
}

// rowsOf returns the condition for the rows of some files. With a file's name DuckDB skips the others unread.
func (s shape) rowsOf(files compaction.Group) string {
	switch {
	case !s.hidesFilename:
		return "parse_filename(filename) IN (" + namesOf(files) + ")"
	case !s.hidesRowID:
		terms := make([]string, len(files))
		for i, f := range files {
			terms[i] = fmt.Sprintf("rowid BETWEEN %d AND %d", f.FirstRowID, f.FirstRowID+f.Rows-1)
		}
		return strings.Join(terms, " OR ")
	}
	return "true"
}

// namesOf lists the names of some files as constants.
func namesOf(files compaction.Group) string {
	names := make([]string, len(files))
	for i, f := range files {
		names[i] = duck.Literal(f.Name)
	}
	return strings.Join(names, ", ")
}
