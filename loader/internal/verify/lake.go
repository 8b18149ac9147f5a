package verify

import (
	"context"
	"fmt"
	"regexp"
	"sync"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/lake"
)

// damageError is a failure to read a lake table that a new copy would mend.
type damageError struct{ error }

// damaged matches what DuckDB says of a data file that is gone or spoilt, as opposed to one that is out of reach.
var damaged = regexp.MustCompile(`(?i)\.parquet.*(No such file|HTTP 404|too small to be)|magic bytes|TProtocolException|footer length|` +
	`decompression failure|Could not read enough bytes`)

// aboutTheQuery matches the types of error that concern no file, and whose text may quote names and values.
var aboutTheQuery = regexp.MustCompile(`^(Binder|Catalog|Conversion|Parser) Error`)

// lakeReader runs one query at a time, since each uses all of DuckDB's threads and may use all of its memory.
type lakeReader struct {
	lake *lake.Lake
	mu   sync.Mutex
}

// each runs a query over a table's rows, and calls row after it has scanned each row of the result into dest.
func (l *lakeReader) each(ctx context.Context, t *table, query string, dest []any, row func()) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	err := l.lake.Each(ctx, query, dest, row)
	switch {
	case err == nil:
		return nil
	case !fault.Transient(err) && !aboutTheQuery.MatchString(err.Error()) && damaged.MatchString(err.Error()):
		return damageError{err}
	}
	return fmt.Errorf("read the lake table of %s: %w", t.record.Source, err)
}
