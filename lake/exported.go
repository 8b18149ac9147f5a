package lake

import (
	"context"
	"time"

	"github.com/apache/arrow-go/v18/arrow/array"
)

// Rewrite is WriteQuery for rows that will stay for long. It spends more time to make the files smaller, and sorts the
// rows however wide they are.
func (l *Lake) Rewrite(ctx context.Context, t Table, query string) ([]File, error) {
	return l.rewrite(ctx, l.db, t, query)
}

// Rewrite is Lake.Rewrite for a query that sees the transaction's changes. The files outlast a rollback, for the next attempt.
func (tx *Tx) Rewrite(ctx context.Context, t Table, query string) ([]File, error) {
	return tx.lake.rewrite(ctx, tx.conn, t, query)
}

func (l *Lake) rewrite(ctx context.Context, s session, t Table, query string) ([]File, error) {
	if t.Layout.arranges() {
		return l.arrange(ctx, s, t, query)
	}
	return l.makeParquet(ctx, s, t, func(path string) (int64, error) { return l.copyCompactly(ctx, s, t, query, path) })
}

// ScanOnce runs the statement that is made from the name of an Arrow view over records. The statement must read the
// view whole and once, and yield one number.
func (l *Lake) ScanOnce(ctx context.Context, records array.RecordReader, statement func(view string) string) (int64, error) {
	return l.scanOnce(ctx, records, statement)
}

// DeletableRows is how many rows one DELETE can take within the memory limit.
func (l *Lake) DeletableRows() int64 { return l.deletableRows() }

// MetadataTable names one of the catalog's own tables for a statement that writes to it.
func (l *Lake) MetadataTable(name string) string { return l.metadataTable(name) }

// Serially has DuckDB use one thread, which is the fastest for queries of the catalog, until done is called.
func (l *Lake) Serially(ctx context.Context) (done func()) { return l.serially(ctx) }

// MayScan calls UseAllThreads if a table or the rows for it are many.
func (tx *Tx) MayScan(t Table, rows int64) { tx.mayScan(t, rows) }

// Folded returns the form in which DuckDB compares names.
func (n Name) Folded() Name { return n.folded() }

// Folded returns the claims by folded names.
func (c Claims) Folded() Claims { return c.folded() }

// Arranges reports whether rows must be gathered before they can be written.
func (y Layout) Arranges() bool { return y.arranges() }

// Tag tells the files of this layout from others. It is "" for the zero value.
func (y Layout) Tag() string { return y.tag() }

// StoredFile is a file under the data path.
type StoredFile struct {
	Path     string
	Size     int64
	Modified time.Time
}

// ListFiles calls visit for every file whose path starts with prefix.
func (l *Lake) ListFiles(ctx context.Context, prefix string, visit func(StoredFile)) error {
	return l.listFiles(ctx, prefix, func(f storedFile) { visit(StoredFile{f.path, f.size, f.modified}) })
}

// RemoveFiles removes the files that exist among paths.
func (l *Lake) RemoveFiles(ctx context.Context, paths []string) error {
	return l.removeFiles(ctx, paths)
}

// LoadExtensions loads DuckDB extensions by name.
func (l *Lake) LoadExtensions(ctx context.Context, names ...string) error { return l.load(ctx, names) }
