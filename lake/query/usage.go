package query

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/lake/internal/meta"
)

// Usage is what a table holds now.
type Usage struct {
	// Files and Bytes count data files and delete files.
	Rows, Files, Bytes int64
	// Changed is zero if the snapshot of the last change has expired.
	Changed time.Time
}

// Usages reads every table's usage from the catalog alone. Only the commits whose message starts with messagePrefix
// count as changes, which leaves out compaction.
func Usages(ctx context.Context, l *lake.Lake, messagePrefix string) (map[lake.Name]Usage, error) {
	usages := map[lake.Name]Usage{}
	var name lake.Name
	var u Usage
	var changed sql.NullTime
	err := l.Each(ctx, fmt.Sprintf(`
		WITH data AS (
			SELECT table_id, data_file_id, record_count, file_size_bytes FROM %[1]s.ducklake_data_file WHERE end_snapshot IS NULL
		), files AS (
			SELECT table_id, sum(record_count) AS records, count(*) AS files, sum(file_size_bytes) AS bytes
			FROM (FROM data UNION ALL
				SELECT table_id, data_file_id, -delete_count, file_size_bytes FROM %[1]s.ducklake_delete_file
				WHERE end_snapshot IS NULL AND data_file_id IN (SELECT data_file_id FROM data))
			GROUP BY ALL
		), commits AS (
			SELECT snapshot_id, snapshot_time::TIMESTAMPTZ AS at_time, changes_made
			FROM %[1]s.ducklake_snapshot_changes JOIN %[1]s.ducklake_snapshot USING (snapshot_id) WHERE starts_with(commit_message, %[2]s)
		), changes AS (
			SELECT table_id::BIGINT AS table_id, max(at_time) AS at_time
			FROM (SELECT at_time, unnest(regexp_extract_all(changes_made, '(?:^|,)(?:inserted_into|deleted_from|altered)_table:(\d{1,18})', 1)) AS table_id
				FROM commits)
			GROUP BY ALL
		)
		SELECT schema_name, table_name, coalesce(records, 0)::BIGINT, coalesce(files, 0), coalesce(bytes, 0)::BIGINT,
			greatest(changes.at_time, made.at_time)
		FROM %[1]s.ducklake_table t JOIN %[1]s.ducklake_schema s USING (schema_id) LEFT JOIN files USING (table_id)
		LEFT JOIN changes USING (table_id) LEFT JOIN commits made ON made.snapshot_id = t.begin_snapshot
		WHERE t.end_snapshot IS NULL AND s.end_snapshot IS NULL`, meta.Schema, duck.Literal(messagePrefix)),
		[]any{&name.Schema, &name.Table, &u.Rows, &u.Files, &u.Bytes, &changed}, func() {
			u.Changed = changed.Time
			usages[name] = u
		})
	if err != nil {
		return nil, fmt.Errorf("read the sizes of the lake's tables: %w", err)
	}
	return usages, nil
}
