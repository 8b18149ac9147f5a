package cdc

import (
	"errors"
	"slices"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/internal/pgoutput"
)

// route leads from a relation to its table.
type route struct {
	table   int
	matcher Matcher
	// announced is the latest Relation message. It is matched with the table only when a change needs it, because the
	// changes that are skipped may have any shape.
	announced *pgoutput.Relation
	bound     bool
	// columns holds the table's column for each of a tuple's, or -1.
	columns []int
	// absent holds, for each of the table's columns, the cell that it gets if the tuple lacks it.
	absent []pgoutput.Cell
	// companions holds the columns that get the cell of another.
	companions []companion
	// direct is set if tuples have exactly the table's columns, in order.
	direct bool
	// identified is set if updates and deletes carry what identifies a row.
	identified bool
}

type companion struct{ column, of int }

func (t *Table) companions() (companions []companion) {
	for i, c := range t.Columns {
		if c.Companion {
			of := slices.IndexFunc(t.Columns, func(other arrowconv.Column) bool { return other.Name == c.Name })
			companions = append(companions, companion{column: i, of: of})
		}
	}
	return companions
}

func (r *route) bind(t *Table, text arrowconv.Options) error {
	if r.announced == nil {
		return errors.New("a change came before its relation was announced")
	}
	fields := make([]Field, len(r.announced.Columns))
	for i, c := range r.announced.Columns {
		name, err := arrowconv.Print(arrowconv.Column{Type: arrowconv.Type{Kind: arrowconv.Text}}, []byte(c.Name), text)
		if err != nil {
			return err
		}
		fields[i] = Field{Name: name, TypeOID: c.TypeOID, Modifier: c.Modifier}
	}
	r.columns, r.bound = r.matcher(fields)
	if !r.bound {
		return t.resync(r.table, "the stream shows columns that its definition does not explain")
	}
	var key []int
	r.direct = len(r.columns) == len(t.Columns)
	for i, column := range r.columns {
		r.direct = r.direct && column == i
		if r.announced.Columns[i].Key {
			key = append(key, column)
		}
	}
	r.absent = r.absent[:0]
	for column := range t.Columns {
		cell := pgoutput.NullCell
		if fill, ok := t.Fill[column]; ok {
			cell = pgoutput.TextCell(fill)
		}
		r.absent = append(r.absent, cell)
	}
	slices.Sort(key)
	r.identified = r.announced.Identity == 'f' || len(key) > 0 && slices.Equal(key, slices.Sorted(slices.Values(t.Key)))
	return nil
}
