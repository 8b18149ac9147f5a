package lake

import (
	"context"
	"fmt"
	"strings"

	"github.com/lakeferry/lakeferry/lake/internal/engine"

	"github.com/lakeferry/lakeferry/internal/duck"
)

// sortableBytes limits what 2,048 rows may take together. DuckDB's sort yields that many at a time, however wide they
// are, and cannot spill them.
func (l *Lake) sortableBytes() int64 { return l.opts.memory() / 16 }

// tooWideToSort reads a query's values of variable size.
func (l *Lake) tooWideToSort(ctx context.Context, s engine.Session, t Table, query string) (bool, error) {
	var sizes []string
	for _, c := range t.Columns {
		if c.Type == "BLOB" {
			sizes = append(sizes, "coalesce(octet_length("+duck.Ident(c.Name)+"), 0)")
		} else if c.Type == "VARCHAR" || c.Type == "JSON" || strings.HasSuffix(c.Type, "[]") {
			sizes = append(sizes, "coalesce(strlen("+duck.Ident(c.Name)+"::VARCHAR), 0)")
		}
	}
	if len(sizes) == 0 {
		return false, nil
	}
	// A sort can bring the widest together.
	widest, err := s.Count(ctx, fmt.Sprintf("SELECT coalesce(list_sum(max(list_sum([%s])::BIGINT, 2048)), 0)::BIGINT FROM (%s)", strings.Join(sizes, ", "), query))
	return widest > l.sortableBytes(), err
}

// unarranged returns the table for writing rows as they come. Thorough compaction knows such files by their names.
func (t Table) unarranged() Table {
	t.Layout = Layout{Compression: t.Layout.Compression}
	return t
}
