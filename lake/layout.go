package lake

import (
	"crypto/sha256"
	"fmt"

	"github.com/lakeferry/lakeferry/internal/duck"
)

// Layout says how a table's rows are to lie in its files. The zero value leaves them as they come.
//
// It is not DuckLake's partitioning, which takes a column's value from the name of the added file's folder. Readers skip
// files by their statistics alone, so no layout, old or new, can change what a query finds.
type Layout struct {
	// Partition divides the rows among files, and Sort orders those of each partition.
	Partition, Sort []Term
	// Compression is DuckDB's name for a Parquet codec, or "" for the lake's own setting.
	Compression string
	// FileBytes is the size that files should have, or 0.
	FileBytes int64
}

// Term is a column by which rows are divided or ordered.
type Term struct {
	Column
	// ID stays the same when the column is renamed.
	ID int
	// Unit is "year", "month" or "day" for that period of the calendar in UTC, or "" for the value itself.
	Unit       string
	Descending bool
}

func (t Term) sql() string {
	column := duck.Ident(t.Name)
	if t.Unit == "" {
		return column
	}
	moment := column
	if t.Type == "TIMESTAMPTZ" {
		moment = "make_timestamp(epoch_us(" + column + "))" // whatever the session's time zone
	}
	// date_trunc would overflow on dates beyond the range of timestamps.
	period := map[string]string{
		"year": "year(%[1]s)", "month": "year(%[1]s) * 100 + month(%[1]s)", "day": "year(%[1]s) * 10000 + month(%[1]s) * 100 + day(%[1]s)",
	}[t.Unit]
	return fmt.Sprintf("CASE WHEN isfinite(%[1]s) THEN %[2]s WHEN %[1]s = 'infinity' THEN 1::BIGINT << 60 "+
		"WHEN %[1]s = '-infinity' THEN -(1::BIGINT << 60) END",
		column, fmt.Sprintf(period, moment))
}

// Arranges reports whether rows must be gathered before they can be written.
func (y Layout) Arranges() bool { return len(y.Partition)+len(y.Sort) > 0 || y.FileBytes > 0 }

// Tag tells the files of this layout from others. It is "" for the zero value.
func (y Layout) Tag() string {
	if !y.Arranges() && y.Compression == "" {
		return ""
	}
	text := fmt.Sprintf("%s %d", y.Compression, y.FileBytes)
	for i, terms := range [][]Term{y.Partition, y.Sort} {
		for _, t := range terms {
			text += fmt.Sprintf(",%d %d %s %t", i, t.ID, t.Unit, t.Descending)
		}
	}
	return fmt.Sprintf("%.4x", sha256.Sum256([]byte(text)))
}
