package lake

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/google/uuid"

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
	if staged.empty() {
		return VortexFile{}, nil
	}
	return l.writeVortexFrom(ctx, t, staged.table)
}

func (l *Lake) writeVortexFrom(ctx context.Context, t Table, relation string) (VortexFile, error) {
	return l.makeVortex(ctx, t, func(statement func(relation string) string) (int64, error) {
		return count(ctx, l.db, statement(relation))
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
		stored[i] = fill(form.store, "(s."+stagedColumn(i)+"::"+c.Type+")") + " AS " + stagedColumn(i)
	}
	name := l.filePrefix() + uuid.Must(uuid.NewV7()).String() + ".vortex"
	file, local, mode := VortexFile{Path: t.Folder + name}, t.Folder+name, fs.FileMode(0o777)
	if isURL(t.Folder) {
		local, mode = filepath.Join(l.spill, name), 0o700
	}
	err := os.MkdirAll(filepath.Dir(local), mode)
	if err != nil {
		return VortexFile{}, explain(err)
	}
	file.Rows, err = run(func(relation string) string {
		return fmt.Sprintf("COPY (SELECT %s FROM %s s(%s)) TO %s (FORMAT vortex)",
			strings.Join(stored, ", "), relation, stagedColumns(len(stored)), duck.Literal(local))
	})
	if err == nil && file.Rows > 0 {
		file.Bytes, err = l.keep(ctx, local, file.Path)
	}
	if err != nil || file.Rows == 0 {
		file = VortexFile{}
	}
	if local != file.Path {
		_ = os.Remove(local) // Sweep or Close will try again
	}
	return file, err
}

// keep makes a local file durable at path, which is either its own or a URL, and returns its size.
func (l *Lake) keep(ctx context.Context, local, path string) (int64, error) {
	info, err := os.Stat(local)
	if err != nil {
		return 0, explain(err)
	}
	if local == path {
		return info.Size(), syncFile(local)
	}
	return info.Size(), l.upload(ctx, local, path)
}

// DiscardVortex removes files that no commit was asked to publish. What it cannot remove is left for Sweep.
func (l *Lake) DiscardVortex(files []VortexFile) {
	for _, file := range files {
		l.Discard([]File{{Path: file.Path}})
	}
}
