// Package vortex keeps tables of a lake in Vortex files. DuckLake knows only Parquet, so such a table is a view over
// its files: Write makes files, and Publish replaces the view in a transaction. The caller remembers which files a table has.
//
// A file has the table's columns by position, so they can be renamed. A file without rows is never made.
//
// The extension holds thousands of rows at a time, outside DuckDB's memory limit. So wide rows go into many small files.
package vortex

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/lake"
)

// Files is a table's files, in the JSON form in which they are stored.
type Files []lake.File

// MarshalJSON writes the keys in lower case. Decoding needs no help, because it ignores case.
func (files Files) MarshalJSON() ([]byte, error) {
	if files == nil {
		return []byte("null"), nil
	}
	type stored struct {
		Path  string `json:"path"`
		Rows  int64  `json:"rows"`
		Bytes int64  `json:"bytes"`
		Full  bool   `json:"full,omitempty"`
	}
	list := make([]stored, len(files))
	for i, file := range files {
		list[i] = stored{file.Path, file.Rows, file.Bytes, file.Full}
	}
	return json.Marshal(list)
}

// unreadableInPath matches what read_vortex would escape as in a URL, and then not find.
var unreadableInPath = regexp.MustCompile(`[^A-Za-z0-9/._~:=,+@'()!$&;-]`)

// Check fails unless the table could be kept in Vortex files. It changes and loads nothing. A table without a
// folder is taken to be under the data path.
func Check(l *lake.Lake, t lake.Table) error {
	if _, err := formsOf(t); err != nil {
		return err
	}
	folder := cmp.Or(t.Folder, l.DataPath())
	if odd := unreadableInPath.FindString(folder); odd != "" {
		return fault.New(fault.Usage, fault.FormatUnsupported, "DuckDB cannot read Vortex files under %q, which has %q in it", folder, odd).
			WithHint("keep the table in Parquet, or use a data path of ASCII letters, digits and - _ . only")
	}
	return l.Store().CheckVortex()
}

// Load lets a lake's transactions read Vortex tables. Lake.Each sees to that by itself.
func Load(ctx context.Context, l *lake.Lake) error { return l.Store().LoadVortex(ctx) }

// writerBytes is what the extension takes for one file of narrow rows.
const writerBytes = 96 << 20

// Admit waits until the lake's memory has room for one more caller of Write. It comes before the records are asked for, so
// that whatever sends them is not kept waiting.
func Admit(ctx context.Context, l *lake.Lake) (done func(), err error) {
	return l.Engine().Admit(ctx, writerBytes)
}

// Write writes records, whose fields are the table's columns in order, to new files in the table's folder: one, unless
// the rows are wide. The files are durable on return. The records' buffers must not be Go memory.
func Write(ctx context.Context, l *lake.Lake, t lake.Table, records array.RecordReader) ([]lake.File, error) {
	// The statement reads every field once and in order, which is all that an Arrow view allows.
	if n := records.Schema().NumFields(); n != len(t.Columns) {
		return nil, fmt.Errorf("the records have %d fields, and the table has %d columns", n, len(t.Columns))
	}
	var files []lake.File
	err := l.CutRecords(records, func(part array.RecordReader, full func() bool) error {
		file, err := write(ctx, l, t, func(local string) (int64, error) {
			return l.Engine().ScanOnce(ctx, part, func(view string) string { return copyStatement(t, view, local) })
		})
		file.Full = full()
		files = append(files, file)
		return err
	})
	return finish(l, files, err)
}

// WriteQuery is Write for the result of a query.
func WriteQuery(ctx context.Context, l *lake.Lake, t lake.Table, query string) ([]lake.File, error) {
	var files []lake.File
	query = "FROM (" + query + ") s(" + lake.StagedColumns(len(t.Columns)) + ")"
	err := l.CutQuery(ctx, query, func(part string, full bool) error {
		file, err := write(ctx, l, t, func(local string) (int64, error) {
			return l.Count(ctx, copyStatement(t, "("+part+")", local))
		})
		file.Full = full
		files = append(files, file)
		return err
	})
	return finish(l, files, err)
}

// finish returns the files that have rows, or after an error removes them.
func finish(l *lake.Lake, files []lake.File, err error) ([]lake.File, error) {
	if err == nil {
		return slices.DeleteFunc(files, func(f lake.File) bool { return f.Path == "" }), nil
	}
	if fault.CodeOf(err) != fault.StoreUnreachable {
		l.Discard(files)
	}
	return nil, err
}

func write(ctx context.Context, l *lake.Lake, t lake.Table, copyTo func(local string) (rows int64, err error)) (lake.File, error) {
	if err := Check(l, t); err != nil {
		return lake.File{}, err
	}
	if err := l.Store().LoadVortex(ctx); err != nil {
		return lake.File{}, err
	}
	defer l.Engine().Shed()
	return l.MakeFile(ctx, t.Folder, ".vortex", copyTo)
}

// copyStatement writes a relation to a local file. The table must have passed Check.
func copyStatement(t lake.Table, relation, local string) string {
	stored := make([]string, len(t.Columns))
	for i, c := range t.Columns {
		form, _ := formOf(c.Type)
		stored[i] = duck.Fill(form.store, "(s."+lake.StagedColumn(i)+"::"+c.Type+")") + " AS " + lake.StagedColumn(i)
	}
	return fmt.Sprintf("COPY (SELECT %s FROM %s s(%s)) TO %s (FORMAT vortex)",
		strings.Join(stored, ", "), relation, lake.StagedColumns(len(stored)), duck.Literal(local))
}

const (
	// smallBytes is the size from which a file is left alone.
	smallBytes = 64 << 20
	// smallFiles is how many small files a table may gather. Each snapshot's view lists them all.
	smallFiles = 16
)

// Merge returns files as they are, unless many are small: it then writes the smallest to new files, which
// come last in the list that it returns. Nothing changes until that list is published. The old files stay for the
// snapshots that name them.
func Merge(ctx context.Context, l *lake.Lake, t lake.Table, files []lake.File) ([]lake.File, error) {
	chosen := choose(files)
	if len(chosen) == 0 {
		return files, nil
	}
	merged, err := Alter(ctx, l, t.Columns, t, chosen, Alteration{})
	if err != nil {
		return nil, err
	}
	return append(slices.DeleteFunc(slices.Clone(files), func(f lake.File) bool { return slices.Contains(chosen, f) }), merged...), nil
}

// choose takes the smaller half of the small files, and then each that is no larger than all taken so far. So a
// row is rewritten only when its file at least doubles, or is among the smallest.
func choose(files []lake.File) []lake.File {
	small := slices.DeleteFunc(slices.Clone(files), func(f lake.File) bool { return f.Path == "" || f.Full || f.Bytes >= smallBytes })
	if len(small) < smallFiles {
		return nil
	}
	slices.SortStableFunc(small, func(a, b lake.File) int { return cmp.Compare(a.Bytes, b.Bytes) })
	var taken int64
	for i, f := range small {
		if i >= 2 && taken >= 4*smallBytes || i >= smallFiles/2 && f.Bytes > taken {
			return small[:i]
		}
		taken += f.Bytes
	}
	return small
}

// Alteration changes a table's columns.
type Alteration struct {
	lake.Alteration
	// Values holds, by name, a constant expression for the existing rows in an added column that has no Fill.
	Values map[string]string
}

// Alter writes the rows of files, which have the columns that a table had before an alteration, to new files
// with the columns of t. Renaming alone needs no new file.
func Alter(ctx context.Context, l *lake.Lake, before []lake.Column, t lake.Table, files []lake.File, a Alteration) ([]lake.File, error) {
	query, err := Select(ctx, l, lake.Table{Name: t.Name, Columns: before}, files)
	if err != nil {
		return nil, err
	}
	values := map[string]string{}
	for i, c := range before {
		if !slices.Contains(a.Drop, c.Name) {
			values[cmp.Or(a.Rename[c.Name], c.Name)] = "s." + lake.StagedColumn(i)
		}
	}
	for _, c := range a.Add {
		if c.Fill != nil {
			values[c.Name] = duck.Literal(*c.Fill)
		}
	}
	maps.Copy(values, a.Values)
	altered := lake.SelectAs(t, func(column int) string { return values[t.Columns[column].Name] })
	return WriteQuery(ctx, l, t, fmt.Sprintf("%s FROM (%s) s", altered, query))
}
