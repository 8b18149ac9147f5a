// Package vortex keeps tables of a lake in Vortex files. DuckLake knows only Parquet, so such a table is a view over
// its files: Write makes a file, and Publish replaces the view in a transaction. The caller remembers which files a table has.
//
// A file has the table's columns by position, so they can be renamed. A file without rows is never made, and its Path is empty.
package vortex

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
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
	}
	list := make([]stored, len(files))
	for i, file := range files {
		list[i] = stored(file)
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
	folder := t.Folder
	if folder == "" {
		folder = l.DataPath()
	}
	if odd := unreadableInPath.FindString(folder); odd != "" {
		return fault.New(fault.Usage, fault.FormatUnsupported, "DuckDB cannot read Vortex files under %q, which has %q in it", folder, odd).
			WithHint("keep the table in Parquet, or use a data path of ASCII letters, digits and - _ . only")
	}
	return l.Store().CheckVortex()
}

// Write writes records, whose fields are the table's columns in order, to a new file in the table's folder.
// The file is durable on return. The records' buffers must not be Go memory.
func Write(ctx context.Context, l *lake.Lake, t lake.Table, records array.RecordReader) (lake.File, error) {
	// The statement reads every field once and in order, which is all that an Arrow view allows.
	if n := records.Schema().NumFields(); n != len(t.Columns) {
		return lake.File{}, fmt.Errorf("the records have %d fields, and the table has %d columns", n, len(t.Columns))
	}
	return write(ctx, l, t, func(local string) (int64, error) {
		return l.Engine().ScanOnce(ctx, records, func(view string) string { return copyStatement(t, view, local) })
	})
}

// WriteStaged is Write for staged rows. It may be called while a transaction is open.
func WriteStaged(ctx context.Context, l *lake.Lake, t lake.Table, staged *lake.Staged) (lake.File, error) {
	if staged.Rows() == 0 {
		return lake.File{}, nil
	}
	return WriteQuery(ctx, l, t, "FROM "+staged.SQL())
}

// WriteQuery is Write for the result of a query.
func WriteQuery(ctx context.Context, l *lake.Lake, t lake.Table, query string) (lake.File, error) {
	return write(ctx, l, t, func(local string) (int64, error) {
		return l.Count(ctx, copyStatement(t, "("+query+")", local))
	})
}

func write(ctx context.Context, l *lake.Lake, t lake.Table, copyTo func(local string) (rows int64, err error)) (lake.File, error) {
	if err := Check(l, t); err != nil {
		return lake.File{}, err
	}
	if err := l.Store().LoadVortex(ctx); err != nil {
		return lake.File{}, err
	}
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
