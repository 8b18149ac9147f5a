package cdc

import (
	"slices"

	"github.com/lakeferry/lakeferry/internal/pgoutput"
)

// Computed is a column that changes lack, and whose value follows from others of its row, as a generated column's does.
type Computed struct {
	// Column and Inputs are indexes into [Table.Columns].
	Column int
	Inputs []int
}

// Evaluator returns the values of a computed column for some rows. It takes the texts of their inputs as a
// [Predicate] does. The values are in the reader's encoding, in binary or as text, with nil for NULL.
type Evaluator func(column, rows int, inputs [][][]byte, binary bool) ([][]byte, error)

// Compute fills in the table's Computed columns, which are NULL until then. It comes before [Changes.Filter] and the
// records. If Postgres sent none of a column's inputs, the value is unchanged and counts as not sent. If it sent only
// some, the error is a [*ResyncError].
func (c *Changes) Compute(evaluate Evaluator) error {
	if len(c.table.Computed) == 0 {
		return nil
	}
	f := &filler{changes: c, evaluate: evaluate, companions: c.table.companions()}
	for n := range c.index.count {
		e := c.index.at(n)
		row := &e.row
		if len(c.table.Key) == 0 {
			row = &e.key
		}
		if err := f.add(row); err != nil {
			return err
		}
	}
	for i := range c.kept.versions.count {
		if v := c.kept.versions.at(i); !v.void {
			if err := f.add(&v.row); err != nil {
				return err
			}
		}
	}
	return f.settle()
}

// filler has many rows computed at once, and stores each anew.
type filler struct {
	changes    *Changes
	evaluate   Evaluator
	companions []companion

	// waiting holds where the rows are referred to, and cells their cells, one row after another.
	waiting []*span
	cells   []pgoutput.Cell
	bytes   int
	row     []byte
}

const maxWaitingCells = 200_000

func (f *filler) add(row *span) error {
	if row.length == 0 {
		return nil
	}
	c := f.changes
	c.cells = split(c.cells, c.arena.bytes(*row))
	f.cells = append(f.cells, c.cells...)
	f.waiting = append(f.waiting, row)
	f.bytes += int(row.length)
	if len(f.cells) < maxWaitingCells && f.bytes < maxQuestionBytes {
		return nil
	}
	return f.settle()
}

func (f *filler) cellsOf(row int) []pgoutput.Cell {
	width := len(f.changes.columns)
	return f.cells[row*width:][:width]
}

func (f *filler) settle() error {
	for _, computed := range f.changes.table.Computed {
		if err := f.fill(computed); err != nil {
			return err
		}
	}
	for i, row := range f.waiting {
		cells := f.cellsOf(i)
		for _, companion := range f.companions {
			cells[companion.column] = cells[companion.of]
		}
		f.row = f.row[:0]
		for _, cell := range cells {
			f.row = append(f.row, cell...)
		}
		// A row and a version may share their bytes, so the old ones stay.
		*row = f.changes.arena.store(f.row)
	}
	f.waiting = f.waiting[:0]
	f.cells = f.cells[:0]
	f.bytes = 0
	return nil
}

// fill sets one computed column in the cells of the waiting rows.
func (f *filler) fill(computed Computed) error {
	c := f.changes
	var asked []int
	inputs := c.newTexts(computed.Inputs)
	for row := range f.waiting {
		cells := f.cellsOf(row)
		unsent := func(column int) bool { return cells[column].Tag() == pgoutput.TagUnsent }
		sent := func(column int) bool { return !unsent(column) }
		switch {
		case unsent(computed.Column): // a deleted row, which the consumer has
		case !slices.ContainsFunc(computed.Inputs, unsent):
			asked = append(asked, row)
			if err := inputs.add(cells); err != nil {
				return err
			}
		case slices.ContainsFunc(computed.Inputs, sent):
			return c.table.resync(c.Table,
				"Postgres did not send an out-of-line value that a generated column reads, as it would with REPLICA IDENTITY FULL")
		default:
			cells[computed.Column] = unsentCell
		}
	}
	if len(asked) == 0 {
		return nil
	}
	values, err := f.evaluate(computed.Column, len(asked), inputs.values, c.tag == pgoutput.TagBinary)
	if err != nil {
		return err
	}
	for i, row := range asked {
		if values[i] != nil {
			f.cellsOf(row)[computed.Column] = pgoutput.NewCell(c.tag, values[i])
		}
	}
	return nil
}
