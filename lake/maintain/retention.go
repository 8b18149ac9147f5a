package maintain

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"time"

	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/lake/internal/meta"
)

// Retention says how long a file outlasts its place in the current version.
type Retention struct{ Keep, Grace time.Duration }

// LastToGo returns the time from which Clean removes the last of the data files that had left the current version by a
// snapshot. It is zero if none is left. Files in the ignored folders do not count.
func (r Retention) LastToGo(ctx context.Context, l *lake.Lake, by int64, ignored []string) (last time.Time, err error) {
	skip := setOf(ignored)
	note := func(file string, goes time.Time) {
		if folder, _ := path.Split(file); !skip[folder] && !isDeleteList(file) && goes.After(last) {
			last = goes
		}
	}
	files := fmt.Sprintf(`
		SELECT %[2]s AS path, f.end_snapshot AS ended
		FROM %[1]s.ducklake_data_file f JOIN %[1]s.ducklake_table t USING (table_id) JOIN %[1]s.ducklake_schema s USING (schema_id)
		UNION ALL FROM (%[3]s)`, meta.Schema, meta.FullPath("f", l.DataPath()), meta.VortexFiles)
	err = eachEnded(ctx, l, files, by, func(file string, left time.Time) { note(file, left.Add(r.Keep).Add(r.Grace)) })
	dead, deadErr := deadFiles(ctx, l, func(deadFile) bool { return true })
	for _, f := range dead {
		note(f.path, f.since.Add(r.Grace))
	}
	return last, cmp.Or(err, deadErr)
}
