// Package history keeps every version of a mirror's rows in a second lake table.
//
// A version has the event that began it and, unless it is still open, the event that ended it. The open versions always
// equal the mirror's rows. To end a version is to delete its row and to add it again with its end.
package history

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/lake"
)

// VersionColumns returns the first columns of a history: the events that begin and end a version. They are part of the
// state format.
func VersionColumns() []lake.Column {
	return []lake.Column{
		{Name: "_op", Type: "VARCHAR"}, {Name: "_valid_from", Type: "TIMESTAMPTZ"}, {Name: "_valid_from_lsn", Type: "BIGINT"},
		{Name: "_end_op", Type: "VARCHAR"}, {Name: "_valid_to", Type: "TIMESTAMPTZ"}, {Name: "_valid_to_lsn", Type: "BIGINT"},
	}
}

// OpenVersions is the condition that a version has not ended.
const OpenVersions = "_valid_to_lsn IS NULL"

// Operation says what began or ended a version. The stream of changes brings others too.
type Operation string

// These operations have no change of their own in the stream. Copy says only that a copy has the row, or lacks it.
const (
	Copy     Operation = "copy"
	Delete   Operation = "delete"
	Truncate Operation = "truncate"
)

// event holds the expressions for the beginning or the end of a version. The zero event is NULL.
type event struct{ op, time, position string }

// An event takes EventWidth columns, each version has two, and endPosition is the place of _valid_to_lsn.
const (
	EventWidth     = 3
	versionColumns = 2 * EventWidth
	endPosition    = versionColumns - 1
)

// began is the event that began the version in the history's row t.
var began = event{"t._op", "t._valid_from", "t._valid_from_lsn"}

// stagedEvent is the event that the staged row s has from a column on.
func stagedEvent(first int) event { return event{staged(first), staged(first + 1), staged(first + 2)} }

func staged(column int) string { return "s." + lake.StagedColumn(column) }

// History is the lake table with the versions of a mirror's rows.
type History struct {
	// Table starts with VersionColumns.
	Table lake.Table
	// Live holds the position in Table of each of the mirror's columns. The others are columns that the mirror once had.
	Live []int
	// Key lists the mirror's columns that identify a row. Without any, the mirror is a multiset.
	Key []int
}

// positions turns columns of the mirror into the history's.
func (h History) positions(columns []int) []int {
	own := make([]int, len(columns))
	for i, column := range columns {
		own[i] = h.Live[column]
	}
	return own
}

// liveColumns returns the mirror's columns, as the history has them.
func (h History) liveColumns() []lake.Column {
	columns := make([]lake.Column, len(h.Live))
	for i, column := range h.Live {
		columns[i] = h.Table.Columns[column]
	}
	return columns
}

// version gives each column's expression for a version, from its events and the expressions for its other columns.
func version(begin, end event, value func(column int) string) func(column int) string {
	events := [versionColumns]string{begin.op, begin.time, begin.position, end.op, end.time, end.position}
	return func(column int) string {
		if column < versionColumns {
			return events[column]
		}
		return value(column)
	}
}

// stagedValue is a column's value in the staged row s, which starts with the mirror's columns.
func (h History) stagedValue(column int) string { return h.valueIn("s", column) }

// valueIn is stagedValue for a row with any alias.
func (h History) valueIn(alias string, column int) string {
	if live := slices.Index(h.Live, column); live >= 0 {
		return alias + "." + lake.StagedColumn(live)
	}
	return ""
}

// LastPosition returns the highest position in a history, or 0.
func LastPosition(ctx context.Context, s lake.Session, history lake.Name) (uint64, error) {
	last, err := s.Count(ctx, "SELECT coalesce(max(greatest(_valid_from_lsn, _valid_to_lsn)), 0) FROM "+history.SQL())
	return uint64(last), err
}

// Stamp is a position in the source's log, and the source's time there.
type Stamp struct {
	Position uint64
	Time     time.Time
}

// TimeSQL is the stamp's time as a constant of DuckDB.
func (s Stamp) TimeSQL() string { return duck.Time(s.Time) }

// event returns the constants for an operation at the stamp.
func (s Stamp) event(op Operation) event {
	return event{op: duck.Literal(string(op)), time: s.TimeSQL(), position: strconv.FormatUint(s.Position, 10)}
}
