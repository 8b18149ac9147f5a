package lake

import (
	"context"
	"os"

	"github.com/lakeferry/lakeferry/lake/internal/engine"

	"github.com/lakeferry/lakeferry/internal/duck"
)

// copyCompactly writes a query's rows to a local file, with delta encodings where it can. Without them the file would be
// larger and slower to scan than those of a copy.
func (l *Lake) copyCompactly(ctx context.Context, s engine.Session, t Table, query, path string) (int64, error) {
	statement := "COPY (" + query + ") TO " + duck.Literal(path) + " (" + l.parquetOptions(t)
	if l.settings.parquet(t.Name)["PARQUET_VERSION"] != "" {
		return s.Count(ctx, statement+")")
	}
	rows, err := s.Count(ctx, statement+", PARQUET_VERSION V2)")
	if err != nil {
		return 0, err
	}
	// DuckDB gives 33 bits to the deltas of 32-bit values that lie far apart, which other Parquet readers refuse.
	tooWide, err := s.Count(ctx, `
		SELECT count(*) FROM parquet_metadata(`+duck.Glob(path)+`)
		WHERE type = 'INT32' AND contains(encodings, 'DELTA') AND stats_max_value IS NOT NULL AND NOT coalesce(
			try(stats_max_value::BIGINT - least(stats_min_value::BIGINT, 0) < 2147483648),
			try(isfinite(stats_min_value::DATE) AND stats_max_value::DATE <= DATE '9999-12-31'), false)`)
	if err != nil || tooWide == 0 {
		return rows, err
	}
	if err := os.Remove(path); err != nil {
		return 0, engine.Explain(err)
	}
	return s.Count(ctx, statement+")")
}
