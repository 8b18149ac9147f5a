package history

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/scalar"

	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/diff"
)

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
	from := diff.FromFiles(c.Table, c.Files)
	if c.live != "" {
		from = "FROM " + c.Table.Name.SQL() + " t WHERE " + c.live
	}
	return "(SELECT " + c.values(n) + " " + from + ")"
}

// beginFromPages is Begin for a history that can take over the pages of the copy's files, and reports whether it could.
func (h History) beginFromPages(ctx context.Context, tx *lake.Tx, copied Copied) (bool, error) {
	if copied.live != "" || !slices.Equal(h.liveColumns(), h.Table.Columns[versionColumns:]) {
		return false, nil
	}
	events := []scalar.Scalar{
		scalar.NewStringScalar(string(Copy)),
		scalar.NewTimestampScalar(arrow.Timestamp(copied.At.Time.UnixMicro()), arrow.FixedWidthTypes.Timestamp_us),
		scalar.NewInt64Scalar(int64(copied.At.Position)),
	}
	for _, begin := range events[:EventWidth] {
		events = append(events, scalar.MakeNullScalar(begin.DataType()))
	}
	files, ok, err := tx.WritePrepended(ctx, h.Table, events, copied.Table, copied.Files)
	if !ok {
		return false, err
	}
	return true, tx.AddFiles(ctx, h.Table, files)
}

// split divides the rows between their files, into parts that each suit a file of a history. DuckLake holds all deleted
// rows of a file in memory whenever it deletes another, and compaction can only take a file whole.
func (c Copied) split(ctx context.Context, tx *lake.Tx) (parts []Copied, err error) {
	if c.live != "" {
		conditions, err := tx.SplitByFile(ctx, c.Table.Has, "FROM "+c.Table.Name.SQL()+" t WHERE "+c.live)
		for _, condition := range conditions {
			parts = append(parts, Mirrored(c.Table, c.live+" AND ("+condition+")", c.At))
		}
		return parts, err
	}
	var rows int64
	for _, file := range c.Files {
		rows += file.Rows
		if parts == nil || rows > tx.Lake().Engine().DeletableRows() {
			parts = append(parts, Copied{Table: c.Table, At: c.At})
			rows = file.Rows
		}
		last := &parts[len(parts)-1]
		last.Files = append(last.Files, file)
	}
	return parts, nil
}

// values lists the first n columns of the row t under staged names.
func (c Copied) values(n int) string {
	values := make([]string, n)
	for i, column := range c.Table.Columns[:n] {
		values[i] = fmt.Sprintf("%s::%s AS %s", c.Table.Ref(i), column.Type, lake.StagedColumn(i))
	}
	return strings.Join(values, ", ")
}

// side returns the rows in the table's first n columns, for a comparison.
func (c Copied) side(ctx context.Context, w lake.Workspace, n int) (diff.Side, error) {
	t := c.Table
	t.Columns = t.Columns[:n]
	if c.live != "" {
		return diff.AsIs(t, c.live).Side(ctx, w, t, nil, nil)
	}
	return diff.Files(t, c.Files), nil
}
