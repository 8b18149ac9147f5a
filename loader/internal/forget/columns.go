package forget

import (
	"slices"

	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/recast"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// ownOf returns the columns that a condition may read: the mirror's, and then those that only its other lake tables have, since
// older rows may have no other. The ones that lakeferry fills are not among them.
func ownOf(r state.Record) []state.KeptColumn {
	own := r.KeptColumns()
	for _, side := range r.SideTables() {
		for _, c := range side.Columns {
			if !slices.ContainsFunc(own, namesakeOf(c)) {
				c.Num = 0
				own = append(own, c)
			}
		}
	}
	return own
}

// ownColumns is ownOf as the lake describes columns.
func ownColumns(r state.Record) (columns []lake.Column) {
	for _, c := range ownOf(r) {
		columns = append(columns, c.Lake())
	}
	return columns
}

func namesakeOf(c state.KeptColumn) func(state.KeptColumn) bool {
	return func(other state.KeptColumn) bool { return duck.Fold(c.LakeName) == duck.Fold(other.LakeName) }
}

// valueOf returns the expression for one of the table's own columns over the row t of a lake table with some columns, or "".
// It goes by the column's number at the source, which outlasts a rename, and else by its name.
func valueOf(own state.KeptColumn, columns []state.KeptColumn) string {
	sameOrigin := func(c state.KeptColumn) bool {
		return own.Num != 0 && c.Origin() == own.Num && c.Companion == own.Companion
	}
	sameName := namesakeOf(own)
	for _, fits := range []func(state.KeptColumn) bool{
		func(c state.KeptColumn) bool { return sameOrigin(c) && c.Num != 0 },
		func(c state.KeptColumn) bool { return sameOrigin(c) && sameName(c) },
		sameOrigin, sameName,
	} {
		if at := slices.IndexFunc(columns, fits); at >= 0 {
			return recast.Exact("t."+duck.Ident(columns[at].LakeName), columns[at].HeldType(), own.HeldType())
		}
	}
	return ""
}
