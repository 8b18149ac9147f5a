package verify

import (
	"context"
	"fmt"
	"regexp"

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

// scanLake runs a query over lakeRows.
func (t *table) scanLake(ctx context.Context, staged *lake.Staged, query string, columns int, row func([]string) error) error {
	t.lakeMu.Lock()
	defer t.lakeMu.Unlock()
	var rowErr error
	err := t.Lake.Scan(ctx, t.lakeTable, staged, query, columns, func(values []string) {
		if rowErr == nil {
			rowErr = row(values)
		}
	})
	switch {
	case err == nil:
		return rowErr
	case !fault.Transient(err) && !aboutTheQuery.MatchString(err.Error()) && damaged.MatchString(err.Error()):
		return damageError{err}
	}
	return fmt.Errorf("read the lake table of %s: %w", t.Source, err)
}
