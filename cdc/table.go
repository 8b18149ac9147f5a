package cdc

import (
	"errors"
	"fmt"
	"slices"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/internal/pgoutput"
)

// Table says how to read the changes of one table.
type Table struct {
	// Columns describes the records. Their Binary fields are ignored: pgoutput has one format for all columns.
	// A Companion gets the values of the first column that has its Name.
	Columns []arrowconv.Column
	// Key lists the columns that identify a row. Without any, the table is a multiset and needs REPLICA IDENTITY FULL
	// for all but inserts.
	Key []int
	// Hidden counts the last of Columns, which are there for Inputs only and go into no record.
	Hidden int
	// Former counts the columns before those, and before the one of SoftDelete, that are NULL in every row and are no
	// part of a version.
	Former int
	// Inputs lists the columns that Changes.Filter passes to its judge.
	Inputs []int
	// SoftDelete keeps a deleted row, with its commit's time in the last column that is not hidden. It needs a Key.
	SoftDelete bool
	// History keeps every committed version, for Changes.Versions and Changes.Closings.
	History bool
	// Shift is added to the positions of versions.
	Shift uint64
	// KeysOnly keeps nothing but the keys that changes touch, for Changes.Touched and Changes.Deletes. It needs a Key.
	KeysOnly bool
	// InsertsOnly skips updates and deletes.
	InsertsOnly bool
	// Outlives says that the table has rows of relations that are gone, so that no TRUNCATE empties it.
	Outlives bool
	// Lenient is for a table that is being copied. A change that its Relation cannot match is skipped, and a TRUNCATE
	// is reported in Changes.TruncatedRelations.
	Lenient bool
	// From is the position of the table's copy, if that is later than the reader's. Earlier changes are skipped.
	From LSN
	// Relations holds the table itself, or its leaf partitions, by oid.
	Relations map[uint32]Relation
	// Fill holds, by column, the text of the value that a change gets if it is older than the column. The default is NULL.
	Fill map[int][]byte
	// Labels holds, by column, all labels of an enum type of which some may have been renamed. A row with any other
	// value makes the table stale.
	Labels map[int][]Label
	// Names holds the checks of the columns whose values name catalog objects. A row that fails one makes the table stale.
	Names map[int]NameCheck
}

// shown counts the columns of the mirror, and values those of them that come from the source.
func (t *Table) shown() int { return len(t.Columns) - t.Hidden }

func (t *Table) values() int {
	if t.SoftDelete {
		return t.shown() - t.Former - 1
	}
	return t.shown() - t.Former
}

func (t *Table) keeps() bool { return t.SoftDelete || t.History }

// Relation matches the columns that pgoutput announces for a relation with those of the table. It returns the table's
// column for each, or -1 for one to ignore; or false if it cannot tell.
type Relation func(announced []Field) (columns []int, ok bool)

// Field is a column as pgoutput announces it.
type Field struct {
	Name    string
	TypeOID uint32
	// Modifier is atttypmod.
	Modifier int32
}

// StaleError says that a table cannot be brought up to date from the stream, and needs a new copy.
type StaleError struct {
	// Table is an index into the reader's tables.
	Table  int
	Reason string
}

func (e *StaleError) Error() string {
	return fmt.Sprintf("table %d needs a new copy: %s", e.Table, e.Reason)
}

// route leads from a relation to its table.
type route struct {
	table    int
	relation Relation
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
	if r.columns, r.bound = r.relation(fields); !r.bound {
		return &StaleError{r.table, "the stream shows columns that its definition does not explain"}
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
