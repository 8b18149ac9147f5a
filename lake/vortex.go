package lake

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/extension"
	"github.com/lakeferry/lakeferry/internal/objstore"
)

// VortexFile is a Vortex file in a table's folder. DuckLake knows only Parquet, so a Vortex table is a view over such
// files, which Tx.PublishVortex makes. A file has the table's columns by position, so they can be renamed.
type VortexFile struct {
	// Path is empty if there were no rows, and so no file.
	Path  string `json:"path"`
	Rows  int64  `json:"rows"`
	Bytes int64  `json:"bytes"`
}

// unreadableInPath matches what read_vortex would escape as in a URL, and then not find.
var unreadableInPath = regexp.MustCompile(`[^A-Za-z0-9/._~:=,+@'()!$&;-]`)

// CheckVortex fails unless the table could be kept in Vortex files. It changes and loads nothing. A table without a
// folder is taken to be under the data path.
func (l *Lake) CheckVortex(t Table) error {
	if _, err := vortexFormsOf(t); err != nil {
		return err
	}
	folder := t.Folder
	if folder == "" {
		folder = l.data
	}
	if odd := unreadableInPath.FindString(folder); odd != "" {
		return fault.New(fault.Usage, fault.FormatUnsupported, "DuckDB cannot read Vortex files under %q, which has %q in it", folder, odd).
			WithHint("keep the table in Parquet, or use a data path of ASCII letters, digits and - _ . only")
	}
	return l.checkVortexStore()
}

// checkVortexStore is needed because read_vortex has a client of its own, which ignores DuckDB's secrets.
func (l *Lake) checkVortexStore() error {
	if l.store == nil {
		return nil
	}
	missing, ok := objstore.MissingVariables(l.store)
	if !ok || !strings.HasPrefix(l.data, "s3://") {
		return fault.New(fault.Usage, fault.FormatUnsupported, "Vortex tables need a data path that is a folder or starts with s3://").
			WithHint("keep the table in Parquet")
	}
	if len(missing) > 0 {
		return fault.New(fault.Usage, fault.FormatUnsupported, "DuckDB's Vortex reader finds the store only through environment variables").
			WithHint("set %s", strings.Join(missing, " "))
	}
	return nil
}

// loadVortex costs nothing the second time.
func (l *Lake) loadVortex(ctx context.Context) error {
	if err := l.checkVortexStore(); err != nil {
		return err
	}
	return l.load(ctx, []string{extension.Vortex})
}

// WriteVortex writes records, whose fields are the table's columns in order, to a new file in the table's folder.
// The file is durable on return. The records' buffers must not be Go memory.
func (l *Lake) WriteVortex(ctx context.Context, t Table, records array.RecordReader) (VortexFile, error) {
	// The statement reads every field once and in order, which is all that an Arrow view allows.
	if n := records.Schema().NumFields(); n != len(t.Columns) {
		return VortexFile{}, fmt.Errorf("the records have %d fields, and the table has %d columns", n, len(t.Columns))
	}
	return l.makeVortex(ctx, t, func(statement func(relation string) string) (int64, error) {
		return l.scanOnce(ctx, records, statement)
	})
}

// WriteVortexStaged is WriteVortex for staged rows. It may be called while a transaction is open.
func (l *Lake) WriteVortexStaged(ctx context.Context, t Table, staged *Staged) (VortexFile, error) {
	if staged.Rows() == 0 {
		return VortexFile{}, nil
	}
	return l.writeVortexFrom(ctx, t, staged.SQL())
}

func (l *Lake) writeVortexFrom(ctx context.Context, t Table, relation string) (VortexFile, error) {
	return l.makeVortex(ctx, t, func(statement func(relation string) string) (int64, error) {
		return l.Count(ctx, statement(relation))
	})
}

// makeVortex has run execute the statement that writes a relation to a file.
func (l *Lake) makeVortex(ctx context.Context, t Table, run func(statement func(relation string) string) (int64, error)) (VortexFile, error) {
	if err := l.CheckVortex(t); err != nil {
		return VortexFile{}, err
	}
	if err := l.loadVortex(ctx); err != nil {
		return VortexFile{}, err
	}
	stored := make([]string, len(t.Columns))
	for i, c := range t.Columns {
		form, _ := vortexFormOf(c.Type) // it was checked
		stored[i] = fill(form.store, "(s."+StagedColumn(i)+"::"+c.Type+")") + " AS " + StagedColumn(i)
	}
	file, err := l.MakeFile(ctx, t.Folder, ".vortex", func(local string) (int64, error) {
		return run(func(relation string) string {
			return fmt.Sprintf("COPY (SELECT %s FROM %s s(%s)) TO %s (FORMAT vortex)",
				strings.Join(stored, ", "), relation, StagedColumns(len(stored)), duck.Literal(local))
		})
	})
	return VortexFile(file), err
}

// DiscardVortex removes files that no commit was asked to publish. What it cannot remove is left for Sweep.
func (l *Lake) DiscardVortex(files []VortexFile) {
	for _, file := range files {
		l.Discard([]File{{Path: file.Path}})
	}
}
