package lake

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// Predecessor is the lake table that a new copy replaces or joins, and that holds rows which must outlast it.
type Predecessor struct {
	Name   Name
	IsView bool
	// Has reports whether it has a column of some lower-case name.
	Has func(column string) bool
	// Columns says what each of the new table's columns takes over.
	Columns []Heir
	// Key lists the columns by which an old row is found in the copy. It is empty if there are none.
	Key []int
	// ByKeyAlone is set if only Archive.WriteDeleted is needed, which spares hashing the rows.
	ByKeyAlone bool
	// Within, unless it is empty, holds all the old rows that the copy can have.
	Within []Region
}

// Heir says how a column gets its values from a predecessor's rows.
type Heir struct {
	Kind HeirKind
	// Value is an expression over the old row t, or "" for NULL.
	Value string
	// Unsure says that the copy may have another value in a row that has not changed.
	Unsure bool
	// Renamed holds, by their old names, the enum labels that have new ones.
	Renamed map[string]string
	// Lasting says of a Converted column that only the lake has changed it, so that a row keeps its value where it can.
	Lasting bool
	// Of is the position of the column that a Former one stands in for, or that a Companion prints.
	Of int
}

// HeirKind says whether a column tells rows apart, and whose value a row gets that the copy has too.
type HeirKind int

// The kinds of heir.
const (
	Extra     HeirKind = iota // the copy has no value for it
	Same                      // it is compared, and keeps its value
	Converted                 // it is compared, and gets the copy's value
	Fresh                     // it gets the copy's value, unless the row came after the column
	Companion                 // it goes with the value of another
	Former                    // it keeps an old value where the column that it stands in for does not
)

// staged returns the table with its columns under staged names.
func (t Table) staged() Table {
	t.Columns = slices.Clone(t.Columns)
	for i := range t.Columns {
		t.Columns[i].Name = StagedColumn(i)
	}
	return t
}

// selectStaged is SelectAs with staged names.
func selectStaged(t Table, value func(column int) string) string { return SelectAs(t.staged(), value) }

// unpaired is the value of a column for an old row o that the copy lacks.
func (p Predecessor) unpaired(column int) string {
	if heir := p.Columns[column]; heir.Kind == Former {
		return fmt.Sprintf("CASE WHEN o.%s IS NULL THEN o.%s END", StagedColumn(heir.Of), StagedColumn(column))
	}
	return "o." + StagedColumn(column)
}

// Kept is rows that have been written for a table, to outlast a copy.
type Kept struct {
	Files  []File
	Vortex []File
	// Instead is set if they take the place of the copy's files, and do not just join them.
	Instead bool
	// Unused names the Former columns that no row needs. The files lack them.
	Unused []string
}

// sameValues compares staged columns of o and n.
func sameValues(columns []int, operator string) string {
	terms := []string{"true"}
	for _, column := range columns {
		terms = append(terms, fmt.Sprintf("o.%[1]s %[2]s n.%[1]s", StagedColumn(column), operator))
	}
	return strings.Join(terms, " AND ")
}

// writeKept writes a file, in the copy's format, for each query that yields rows under staged names.
func (l *Lake) writeKept(ctx context.Context, copied Copied, old Predecessor, queries []string) (kept Kept, err error) {
	t := copied.Table
	t.Columns = nil
	var staged []string
	for i, c := range copied.Table.Columns {
		used := old.Columns[i].Kind != Former
		for _, query := range queries {
			if used {
				break
			}
			values, err := l.Count(ctx, "SELECT count("+StagedColumn(i)+") FROM ("+query+")")
			if err != nil {
				return kept, err
			}
			used = values > 0
		}
		if used {
			t.Columns = append(t.Columns, c)
			staged = append(staged, "s."+StagedColumn(i))
		} else {
			kept.Unused = append(kept.Unused, c.Name)
		}
	}
	for _, query := range queries {
		query = SelectAs(t, func(column int) string { return staged[column] }) + " FROM (" + query + ") s"
		var files []File
		if copied.InVortex {
			var vortex File
			vortex, err = copied.WriteVortex(ctx, l, t, query)
			kept.Vortex = append(kept.Vortex, vortex)
			files = []File{{Rows: vortex.Rows}}
		} else {
			files, err = l.WriteQuery(ctx, t, query)
		}
		if err != nil {
			return kept, err
		}
		kept.Files = append(kept.Files, files...)
	}
	return kept, nil
}
