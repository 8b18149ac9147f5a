package history

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/lake"
)

// Stamp is a position in the source's log, and the source's time there.
type Stamp struct {
	Position uint64
	Time     time.Time
}

// TimeSQL is the stamp's time as a constant of DuckDB.
func (s Stamp) TimeSQL() string {
	return "TIMESTAMPTZ '" + s.Time.UTC().Format("2006-01-02 15:04:05.999999") + "+00'"
}

// event returns the constants for an operation at the stamp.
func (s Stamp) event(op Operation) event {
	return event{op: duck.Literal(string(op)), time: s.TimeSQL(), position: strconv.FormatUint(s.Position, 10)}
}

// Copied is rows of a table as the source had them at one moment.
type Copied struct {
	Table lake.Table
	Files []lake.File
	At    Stamp
	// live is set if the rows are not in Files, but are those of the table itself that meet this condition.
	live string
}

// Mirrored returns the rows of a mirror that meet a condition, as the source's rows at a stamp.
func Mirrored(t lake.Table, live string, at Stamp) Copied {
	return Copied{Table: t, At: at, live: live}
}

// Rows is a relation with the table's first n columns, named as staged ones are. Files must be Parquet.
func (c Copied) Rows(n int) string {
	var paths []string
	for _, file := range c.Files {
		paths = append(paths, duck.Glob(file.Path))
	}
	var from string
	value := c.Table.Ref
	switch {
	case c.live != "":
		from = "FROM " + c.Table.Name.SQL() + " t WHERE " + c.live
	case len(paths) > 0:
		from = "FROM read_parquet([" + strings.Join(paths, ", ") + "], hive_partitioning = false) t"
	default:
		from = "WHERE false"
		value = func(int) string { return "NULL" }
	}
	values := make([]string, n)
	for i, column := range c.Table.Columns[:n] {
		values[i] = fmt.Sprintf("%s::%s AS %s", value(i), column.Type, lake.StagedColumn(i))
	}
	return "(SELECT " + strings.Join(values, ", ") + " " + from + ")"
}

// selectCopied is the query for the open versions that the rows of a relation begin.
func (h History) selectCopied(relation string, at Stamp) string {
	return lake.SelectAs(h.Table, version(at.event(Copy), event{}, h.stagedValue)) + " FROM " + relation + " s"
}

// Begin adds an open version for each copied row.
func (h History) Begin(ctx context.Context, tx *lake.Tx, copied Copied) error {
	tx.UseAllThreads()
	_, err := h.write(ctx, tx, h.selectCopied(copied.Rows(len(h.Live)), copied.At), closing{})
	return err
}

// Match makes the open versions equal to the copied rows, and touches only those that differ.
func (h History) Match(ctx context.Context, tx *lake.Tx, copied Copied) error {
	tx.UseAllThreads()
	names := lake.StagedColumns(len(h.Live))
	// For each distinct row, n says how many times more the copy has it than the history.
	surplus := tx.TempTable("surplus")
	err := tx.Exec(ctx, fmt.Sprintf(`
		CREATE TEMP TABLE %s AS SELECT %s, sum(n)::BIGINT AS n
		FROM (SELECT *, 1 AS n FROM %s UNION ALL SELECT %s, -1 FROM %s t WHERE t.%s) GROUP BY %[2]s HAVING sum(n) <> 0`,
		surplus, names, copied.Rows(len(h.Live)), strings.Join(h.refs(h.Live), ", "), h.Table.Name.SQL(), OpenVersions))
	if err != nil {
		return err
	}
	repeated := func(times string) string {
		return fmt.Sprintf("(SELECT *, unnest(range(%s)) FROM %s WHERE %[1]s > 0)", times, surplus)
	}
	end := copied.At.event(Copy)
	closings := fmt.Sprintf("(FROM (SELECT %s, %s, %s, %s FROM %s) closings(%s))",
		names, end.op, end.time, end.position, repeated("-n"), lake.StagedColumns(len(h.Live)+eventWidth))
	if _, err := h.write(ctx, tx, h.selectCopied(repeated("n"), copied.At), h.closeByRow(closings)); err != nil {
		return err
	}
	return tx.Exec(ctx, "DROP TABLE "+surplus)
}
