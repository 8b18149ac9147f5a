package cdc

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/internal/pgoutput"
)

// Summary says what the records of a table's changes will hold.
type Summary struct {
	// Deletes, Inserts and Patches count rows.
	Deletes, Inserts, Patches int64
	// Unsent lists the columns of which some patch lacks the value.
	Unsent []int
}

// Summary counts the rows of Deletes, Inserts and Patches.
func (c *Changes) Summary() Summary {
	var s Summary
	var cells []pgoutput.Cell
	unsent := make([]bool, c.table.shown())
	for n := range c.index.count {
		e := c.index.at(n)
		s.Deletes += int64(e.removed)
		s.Inserts += int64(e.inserts())
		if e.origin != 0 {
			s.Patches++
			cells = split(cells, c.arena.bytes(e.row))
			for column, cell := range cells[:len(unsent)] {
				unsent[column] = unsent[column] || cell.Tag() == pgoutput.TagUnsent
			}
		}
	}
	for column := range unsent {
		if unsent[column] {
			s.Unsent = append(s.Unsent, column)
		}
	}
	return s
}

// inserts counts the complete rows that the entry adds.
func (e *entry) inserts() uint32 {
	if e.row.length > 0 && e.origin == 0 {
		return 1
	}
	return e.added
}

func (c *Changes) rowOf(e *entry) span {
	if len(c.table.Key) == 0 {
		return e.key
	}
	return e.row
}

func (c *Changes) keyColumns() []arrowconv.Column {
	if len(c.table.Key) == 0 {
		return c.columns[:c.table.shown()]
	}
	columns := make([]arrowconv.Column, len(c.table.Key))
	for i, column := range c.table.Key {
		columns[i] = c.columns[column]
	}
	return columns
}

// Deletes returns the key of each row that the consumer holds and that goes or is replaced. For a multiset it returns
// one whole row for each copy that goes. A value that does not fit its type is NULL here.
func (c *Changes) Deletes(ctx context.Context) array.RecordReader {
	return c.reader(ctx, c.keyColumns(), func(e *entry) uint32 { return e.removed }, func(b *arrowconv.Builder, e *entry) error {
		return c.appendCells(b, 0, c.show(e.key), ignoreUnfit)
	})
}

// Inserts returns the complete rows to add. A value that does not fit its type becomes NULL and is reported to unfit,
// for which an unsent value is nil. If unfit is nil, such a value ends the records with an [*arrowconv.UnfitError].
func (c *Changes) Inserts(ctx context.Context, unfit arrowconv.UnfitFunc) array.RecordReader {
	return c.reader(ctx, c.columns[:c.table.shown()], (*entry).inserts, func(b *arrowconv.Builder, e *entry) error {
		return c.appendCells(b, 0, c.show(c.rowOf(e)), unfit)
	})
}

// Patches returns the rows to add that lack values which Postgres did not send, because they are stored out of line
// (TOAST) and have not changed. The consumer takes those values from its own rows, as they are before Deletes.
//
// After the table's columns come the key under which the consumer holds the row, each named with the prefix "old_", and
// for each column in unsent, which is the Summary's, a boolean with the suffix "_unsent" that says whether this row lacks
// it. unfit is as for Inserts.
func (c *Changes) Patches(ctx context.Context, unsent []int, unfit arrowconv.UnfitFunc) array.RecordReader {
	shown := c.table.shown()
	columns := slices.Concat(c.columns[:shown], c.originColumns(unsent))
	return c.reader(ctx, columns, func(e *entry) uint32 { return min(e.origin, 1) }, func(b *arrowconv.Builder, e *entry) error {
		row := c.show(e.row)
		if err := c.appendCells(b, 0, row, unfit); err != nil {
			return err
		}
		return c.appendOrigin(b, shown, row, e.origin, unsent)
	})
}

// originColumns describes what appendOrigin appends.
func (c *Changes) originColumns(unsent []int) []arrowconv.Column {
	columns := slices.Clone(c.keyColumns())
	for i := range columns {
		columns[i].Name = "old_" + columns[i].Name
	}
	for _, column := range unsent {
		name := c.columns[column].Name + "_unsent"
		columns = append(columns, arrowconv.Column{Name: name, Type: arrowconv.Type{Kind: arrowconv.Bool}, Binary: true})
	}
	return columns
}

var (
	no  = []byte{0}
	yes = []byte{1}
)

// appendOrigin appends, from a column on, the key under which the consumer holds what a row lacks, and the row's flags.
func (c *Changes) appendOrigin(b *arrowconv.Builder, column int, row pgoutput.Tuple, origin uint32, unsent []int) error {
	c.cells = split(c.cells, row)
	for i, of := range unsent {
		flag := no
		if c.cells[of].Tag() == pgoutput.TagUnsent {
			flag = yes
		}
		if err := b.Append(column+len(c.table.Key)+i, flag); err != nil {
			return err
		}
	}
	return c.appendCells(b, column, c.arena.bytes(c.index.at(origin-1).key), ignoreUnfit)
}

// show returns a row or a key without the columns that are only inputs.
func (c *Changes) show(s span) pgoutput.Tuple {
	if c.table.InputOnly == 0 {
		return c.arena.bytes(s)
	}
	return head(c.arena.bytes(s), c.table.shown())
}

// head returns at most the first n cells of a row.
func head(row pgoutput.Tuple, n int) pgoutput.Tuple {
	rest := row
	for ; n > 0 && len(rest) > 0; n-- {
		_, rest = rest.Next()
	}
	return row[:len(row)-len(rest)]
}

// reader yields copies(e) rows for each entry.
func (c *Changes) reader(
	ctx context.Context, columns []arrowconv.Column, copies func(*entry) uint32, appendRow func(*arrowconv.Builder, *entry) error,
) array.RecordReader {
	var next, left uint32
	b := c.newBuilder(columns)
	return b.Reader(ctx, func() (bool, error) {
		for ; left == 0; next++ {
			if next == c.index.count {
				return false, nil
			}
			left = copies(c.index.at(next))
		}
		left--
		return true, appendRow(b, c.index.at(next-1))
	})
}

// newBuilder numbers each column that has no name, or that of an earlier one. It ignores case, as many engines do.
func (c *Changes) newBuilder(columns []arrowconv.Column) *arrowconv.Builder {
	columns = slices.Clone(columns)
	taken := map[string]bool{"": true}
	for i := range columns {
		name := &columns[i].Name
		for taken[strings.ToLower(*name)] {
			*name += "_" + strconv.Itoa(i)
		}
		taken[strings.ToLower(*name)] = true
	}
	return arrowconv.NewBuilder(columns, c.text)
}

// ignoreUnfit is for a value that the consumer can hold only as NULL, or that other records report.
func ignoreUnfit(*arrowconv.UnfitError, func(int) (*string, error)) error { return nil }

func (c *Changes) appendCells(b *arrowconv.Builder, column int, row pgoutput.Tuple, unfit arrowconv.UnfitFunc) error {
	for rest := row; len(rest) > 0; column++ {
		var cell pgoutput.Cell
		cell, rest = rest.Next()
		switch cell.Tag() {
		case c.tag:
			if err := b.Append(column, cell.Value()); err != nil {
				if err := c.report(err, row, unfit); err != nil {
					return err
				}
			}
		case pgoutput.TagNull, pgoutput.TagUnsent:
			b.AppendNull(column)
		default:
			return fmt.Errorf("pgoutput sent a value in format %q instead of %q", cell.Tag(), c.tag)
		}
	}
	return nil
}

func (c *Changes) report(err error, row pgoutput.Tuple, report arrowconv.UnfitFunc) error {
	unfit, ok := errors.AsType[*arrowconv.UnfitError](err)
	if !ok || report == nil {
		return err
	}
	cells := split(nil, row)
	return report(unfit, func(column int) (*string, error) {
		if cells[column].Tag() != c.tag {
			return nil, nil //nolint:nilnil // nil is NULL
		}
		text, err := arrowconv.Print(c.columns[column], cells[column].Value(), c.text)
		return &text, err
	})
}
