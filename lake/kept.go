package lake

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lakeferry/lakeferry/internal/duck"
)

// Predecessor is the lake table that a new copy replaces or joins, and that holds rows which must outlast it.
type Predecessor struct {
	Name Name
	// Columns says what each of the new table's columns takes over.
	Columns []Heir
	// Key lists the columns by which an old row is found in the copy. It is empty if there are none.
	Key []int
	// OnlyMarked says that a row which the copy lacks need not have been deleted.
	OnlyMarked bool
}

// Heir says how a column gets its values from a predecessor's rows.
type Heir struct {
	Kind HeirKind
	// Value is an expression over the old row t, or "" for NULL.
	Value string
	// Unsure says that the copy may have another value in a row that has not changed.
	Unsure bool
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

// rows is a relation of the old rows in the new table's columns, under staged names.
func (p Predecessor) rows(t Table) string {
	return "(" + selectStaged(t, func(column int) string { return p.Columns[column].Value }) + " FROM " + p.Name.sql() + " t)"
}

// selectStaged is selectAs with staged names.
func selectStaged(t Table, value func(column int) string) string {
	t.Columns = slices.Clone(t.Columns)
	for i := range t.Columns {
		t.Columns[i].Name = stagedColumn(i)
	}
	return selectAs(t, value)
}

// unpaired is the value of a column for an old row o that the copy lacks.
func (p Predecessor) unpaired(column int) string {
	if heir := p.Columns[column]; heir.Kind == Former {
		return fmt.Sprintf("CASE WHEN o.%s IS NULL THEN o.%s END", stagedColumn(heir.Of), stagedColumn(column))
	}
	return "o." + stagedColumn(column)
}

// Kept is rows that have been written for a table, to outlast a copy.
type Kept struct {
	Files  []File
	Vortex []VortexFile
	// Unused names the Former columns that no row needs. The files lack them.
	Unused []string
}

// KeepDeleted writes the rows of a predecessor whose keys a copy lacks, marked as deleted.
func (l *Lake) KeepDeleted(ctx context.Context, old Predecessor, copied Copied) (Kept, error) {
	t, mark := copied.Table, len(copied.Table.Columns)-1
	marked := selectStaged(t, func(column int) string {
		if column == mark {
			return "coalesce(o." + stagedColumn(mark) + ", " + copied.At.timeSQL() + ")"
		}
		return old.unpaired(column)
	})
	lacking := ""
	if len(old.Key) > 0 {
		lacking = "ANTI JOIN " + copied.rows(mark) + " n ON " + sameValues(old.Key, "=")
	}
	query := fmt.Sprintf("%s FROM %s o %s WHERE %t OR o.%s IS NOT NULL", marked, old.rows(t), lacking, !old.OnlyMarked, stagedColumn(mark))
	return l.writeKept(ctx, copied, old, query)
}

// sameValues compares staged columns of o and n.
func sameValues(columns []int, operator string) string {
	terms := []string{"true"}
	for _, column := range columns {
		terms = append(terms, fmt.Sprintf("o.%[1]s %[2]s n.%[1]s", stagedColumn(column), operator))
	}
	return strings.Join(terms, " AND ")
}

// scratch makes a table outside the lake, which spills to disk, from a query.
func (l *Lake) scratch(ctx context.Context, query string) (*Staged, error) {
	name := duck.Ident("memory", "main", l.uniqueName("scratch"))
	s := &Staged{lake: l, table: name, parts: []string{name}}
	err := l.withViews(ctx, func() (err error) {
		s.rows, err = count(ctx, l.db, "CREATE TABLE "+name+" AS "+query)
		return err
	})
	if err != nil {
		return nil, err
	}
	return s, nil
}

// writeKept writes what a query yields under staged names, in the copy's format. Each file has few enough rows for one
// DELETE to retire it.
func (l *Lake) writeKept(ctx context.Context, copied Copied, old Predecessor, query string) (kept Kept, err error) {
	rows, err := l.scratch(ctx, query)
	if err != nil {
		return kept, err
	}
	defer func() { err = errors.Join(err, rows.Drop(ctx)) }()
	t := copied.Table
	t.Columns = nil
	var staged []string
	for i, c := range copied.Table.Columns {
		used := int64(1)
		if old.Columns[i].Kind == Former {
			used, err = count(ctx, l.db, "SELECT count("+stagedColumn(i)+") FROM "+rows.table)
		}
		if err != nil {
			return kept, err
		}
		if used == 0 {
			kept.Unused = append(kept.Unused, c.Name)
			continue
		}
		t.Columns = append(t.Columns, c)
		staged = append(staged, stagedColumn(i))
	}
	for first := int64(0); first < rows.rows; first += l.deletableRows() {
		part := fmt.Sprintf("%s FROM %s WHERE rowid >= %d AND rowid < %d",
			selectAs(t, func(column int) string { return staged[column] }), rows.table, first, first+l.deletableRows())
		var file File
		if copied.InVortex {
			var vortex VortexFile
			vortex, err = l.writeVortexFrom(ctx, t, "("+part+")")
			kept.Vortex = append(kept.Vortex, vortex)
			file.Rows = vortex.Rows
		} else {
			file, err = l.writeRows(ctx, l.db, t, part)
		}
		if err != nil {
			return kept, err
		}
		kept.Files = append(kept.Files, file)
	}
	return kept, nil
}
