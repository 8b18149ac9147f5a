package iceberg

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/lake/internal/icetable"
	"github.com/lakeferry/lakeferry/lake/internal/meta"
)

// source is a lake table that is to be published, as the catalog has it.
type source struct {
	Table
	lake    *lake.Lake
	id      int64
	content icetable.Content
	// mappings holds the id of DuckLake's name mapping for each of the content's files, or -1.
	mappings []int64
	folders  map[string]bool
}

// readSources leaves out the tables that the lake does not have. The caller holds the catalog lock.
func readSources(ctx context.Context, l *lake.Lake, tables []Table) ([]*source, error) {
	if len(tables) == 0 {
		return nil, nil
	}
	wanted := map[lake.Name]Table{}
	for _, t := range tables {
		wanted[t.Name.Folded()] = t
	}
	definitions, snapshot, err := meta.ReadDefinitions(ctx, l)
	if err != nil {
		return nil, err
	}
	var sources []*source
	byID := map[int64]*source{}
	for _, d := range definitions {
		name := lake.Name{Schema: d.Schema, Table: d.Table}
		t, is := wanted[name.Folded()]
		if !is || d.Named > t.Claim {
			continue
		}
		t.Name = name
		s := &source{Table: t, lake: l, id: d.ID, folders: map[string]bool{}}
		s.content = icetable.Content{
			Origin: strconv.FormatInt(d.ID, 10), Columns: d.Columns, Sequence: snapshot, Properties: map[string]string{lakeKey: l.DataPath()},
			WriteDeletes: s.writeDeletes,
		}
		sources = append(sources, s)
		byID[d.ID] = s
	}
	return sources, readFiles(ctx, l, byID)
}

// lakeKey is the property by which a table in a catalog is known to be of some lake.
const lakeKey = "lakeferry.lake"

func readFiles(ctx context.Context, l *lake.Lake, sources map[int64]*source) error {
	var id, mapping int64
	var f icetable.File
	err := l.Each(ctx, fmt.Sprintf(`
		SELECT t.table_id, %[2]s, f.file_size_bytes, coalesce(f.mapping_id, -1), coalesce(%[3]s, '')
		FROM %[1]s.ducklake_data_file f JOIN %[1]s.ducklake_table t USING (table_id) JOIN %[1]s.ducklake_schema s USING (schema_id)
		LEFT JOIN (FROM %[1]s.ducklake_delete_file WHERE end_snapshot IS NULL) d USING (data_file_id)
		WHERE f.end_snapshot IS NULL AND t.end_snapshot IS NULL AND s.end_snapshot IS NULL ORDER BY data_file_id`,
		meta.Schema, meta.FullPath("f", l.DataPath()), meta.FullPath("d", l.DataPath())),
		[]any{&id, &f.Path, &f.Bytes, &mapping, &f.Deletes}, func() {
			if s := sources[id]; s != nil {
				folder, _ := path.Split(f.Path)
				s.folders[folder] = true
				s.content.Files = append(s.content.Files, f)
				s.mappings = append(s.mappings, mapping)
			}
		})
	if err != nil {
		return fmt.Errorf("list the lake's files: %w", err)
	}
	return nil
}

// readNames gives the files of some sources the names by which DuckLake finds their columns.
func readNames(ctx context.Context, l *lake.Lake, sources []*source) error {
	names := map[int64]map[string]int32{}
	for _, s := range sources {
		for i, mapping := range s.mappings {
			if names[mapping] == nil && mapping >= 0 {
				names[mapping] = map[string]int32{}
			}
			s.content.Files[i].Names = names[mapping]
		}
	}
	if len(names) == 0 {
		return nil
	}
	var mapping int64
	var name string
	var id int32
	query := "SELECT mapping_id, source_name, target_field_id FROM " + meta.Schema + ".ducklake_name_mapping WHERE parent_column IS NULL"
	return l.Each(ctx, query, []any{&mapping, &name, &id}, func() {
		if names[mapping] != nil {
			names[mapping][duck.Fold(name)] = id
		}
	})
}

// place says where the data files are if that is not the table's own location, as after a rename.
func (s *source) place(location string) {
	if folders := slices.Sorted(maps.Keys(s.folders)); len(folders) > 0 && folders[0] != location {
		s.content.Properties[icetable.DataPathKey] = strings.TrimSuffix(folders[0], "/")
	}
}

// writeDeletes takes every position, since all that a current list holds were deleted by now. The path is in every
// row, and so stays out of the sort, and makes a row group large in memory.
func (s *source) writeDeletes(ctx context.Context, file icetable.File, local string) (int64, error) {
	return s.lake.Count(ctx, fmt.Sprintf(
		"COPY (SELECT %s AS file_path, pos FROM (SELECT pos FROM read_parquet(%s, hive_partitioning = false) ORDER BY pos)) "+
			"TO %s (FORMAT parquet, ROW_GROUP_SIZE 32768, %s)",
		duck.Literal(file.Path), duck.Glob(file.Deletes), duck.Literal(local), icetable.TwinColumns))
}

func (s *source) unfit(column, problem string) *fault.Error {
	return fault.New(fault.Act, fault.IcebergUnfit, "column %s of %s %s", pg.Show(column), pg.Show(s.Name.Schema, s.Name.Table), problem)
}

// checkTypes also refuses TIME, for which Spark refuses the whole table.
func (s *source) checkTypes() error {
	for _, c := range s.content.Columns {
		if !icetable.Holds(c) || strings.TrimSuffix(c.Type, "[]") == "TIME" {
			return s.unfit(c.Name, "is "+c.Type+", which not all of Iceberg's readers can read").
				WithHint("run %s, which gives the column a type that they can", term.Resync)
		}
	}
	return nil
}

// findInfinite names the first of some columns in which a row has an infinite value, or returns "". A file's bounds also
// cover its deleted rows.
func (s *source) findInfinite(ctx context.Context, columns []meta.Column) (string, error) {
	for _, c := range columns {
		condition := "$ = 'infinity' OR $ = '-infinity'" // unlike isinf, that skips files
		if c.IsList() {
			condition = "list_contains(" + duck.OverElements("isinf($)") + ", true)"
		}
		rows, err := s.lake.Count(ctx, fmt.Sprintf("SELECT count(*) FROM (FROM %s t WHERE %s LIMIT 1)",
			s.Name.SQL(), duck.Fill(condition, "t."+duck.Ident(c.Name))))
		if err != nil || rows > 0 {
			return c.Name, err
		}
	}
	return "", nil
}
