package backlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakeferry/lakeferry/lake"
)

// completion gives rows the values that other batches have for them: patches their unsent values, and versions their ends.
// Such a row is taken out of its track and appended anew, to the inserts unless it still needs the lake's values.
type completion struct {
	*Backlog
	links
	// lacks holds each patch's index in gaps, which lists the sets of columns that patches lack.
	lacks []int32
	gaps  [][]int
	// shelves is indexed by phase.
	shelves [phases]*shelf
	// needed is reused from one patch to the next.
	needed []int
}

func (b *Backlog) complete(ctx context.Context, l links) (err error) {
	if l.sources == nil && l.endings == nil {
		return nil
	}
	c := &completion{Backlog: b, links: l}
	slices.SortFunc(c.endings, func(a, b ending) int { return cmp.Compare(a.version, b.version) })
	if err := c.readGaps(ctx); err != nil {
		return err
	}
	c.shortenChains()
	for p := deleting; p <= patching; p++ {
		c.shelves[p] = &shelf{from: b.trackOf(p)}
		defer func() { err = errors.Join(err, c.shelves[p].drop()) }()
	}
	var whole, partial [phases]rowSet
	for p := inserting; p <= patching; p++ {
		if whole[p], partial[p], err = c.reserve(p); err != nil {
			return err
		}
	}
	for _, s := range c.shelves[deleting:] {
		if err := s.fill(ctx); err != nil {
			return err
		}
	}
	width := len(b.shape.Columns)
	for p := inserting; p <= patching; p++ {
		if err := c.rewrite(ctx, p, whole[p], width, &b.inserts); err != nil {
			return err
		}
	}
	return c.rewrite(ctx, patching, partial[patching], b.shape.flag(width), &b.patches)
}

func (c *completion) readGaps(ctx context.Context) error {
	if c.sources == nil {
		return nil
	}
	flags := c.patches.where(func(int64) bool { return true })
	flags.columns = nil
	for _, column := range c.unsent {
		flags.columns = append(flags.columns, c.shape.flag(column))
	}
	known := map[string]int32{}
	var pattern []byte
	return flags.each(ctx, func(record arrow.RecordBatch, rows []int64) error {
		for i := range rows {
			pattern = pattern[:0]
			c.needed = c.needed[:0]
			for k, column := range record.Columns() {
				if flag, ok := column.(*array.Boolean); ok && flag.Value(i) {
					pattern = append(pattern, byte(k), byte(k>>8))
					c.needed = append(c.needed, c.unsent[k])
				}
			}
			gap, ok := known[string(pattern)]
			if !ok {
				gap = int32(len(c.gaps))
				known[string(pattern)] = gap
				c.gaps = append(c.gaps, slices.Clone(c.needed))
			}
			c.lacks = append(c.lacks, gap)
		}
		return nil
	})
}

// shortenChains has a patch skip those before it that lack the same values, so that a row which changes in every batch
// does not cost quadratic time. The first of a chain stays, since it has the key of the lake's row.
func (c *completion) shortenChains() {
	for patch, source := range c.sources {
		if source > inLake && source.phase() == patching && c.lacks[source.row()] == c.lacks[patch] {
			c.sources[patch] = cmp.Or(c.sources[source.row()], source)
		}
	}
}

// fate is what becomes of a row that takes values from others.
type fate int

const (
	isWhole fate = iota
	needsLake
	hasNoSource
)

// loans appends the values that a row takes from others.
func (c *completion) loans(loans []loan, p phase, row int64) ([]loan, fate) {
	if i, ended := slices.BinarySearchFunc(c.endings, p.of(0, row), func(e ending, v event) int { return cmp.Compare(e.version, v) }); ended {
		first := len(c.shape.Columns) - c.shape.EventWidth
		of := c.deletes.file.Schema().NumFields() - c.shape.EventWidth
		for k := range c.shape.EventWidth {
			loans = append(loans, loan{column: first + k, from: c.shelves[deleting], row: c.endings[i].delete, of: of + k})
		}
	}
	switch {
	case p == inserting:
		return loans, isWhole
	case c.sources == nil || c.sources[row] == inLake:
		return loans, needsLake
	}
	return c.followChain(loans, row)
}

// followChain goes back through the rows that a patch and its sources have replaced, until it has met every value.
func (c *completion) followChain(loans []loan, patch int64) ([]loan, fate) {
	own := len(loans)
	needed := append(c.needed[:0], c.gaps[c.lacks[patch]]...)
	c.needed = needed
	for c.sources[patch] != inLake {
		source := c.sources[patch]
		if source == nowhere {
			return loans, hasNoSource
		}
		needed = slices.DeleteFunc(needed, func(column int) bool {
			if source.phase() == patching && slices.Contains(c.gaps[c.lacks[source.row()]], column) {
				return false
			}
			loans = append(loans, loan{column: column, from: c.shelves[source.phase()], row: source.row(), of: column})
			return true
		})
		if len(needed) == 0 {
			return loans, isWhole
		}
		patch = source.row()
	}
	// All that have lent a value are patches, whose flags say that it is there.
	for _, value := range loans[own:] {
		value.column = c.shape.flag(value.column)
		value.of = value.column
		loans = append(loans, value)
	}
	for _, column := range c.shape.origin() {
		loans = append(loans, loan{column: column, from: c.shelves[patching], row: patch, of: column})
	}
	return loans, needsLake
}

// reserve takes out the rows of a track that need values, and has the shelves expect those. It returns the rows that
// will then be whole, and those that will not.
func (c *completion) reserve(p phase) (whole, partial rowSet, _ error) {
	t := c.trackOf(p)
	var loans []loan
	for row := range t.rows {
		if t.gone.has(row) {
			continue
		}
		var fate fate
		loans, fate = c.loans(loans[:0], p, row)
		switch {
		case fate == hasNoSource && (!c.shape.Filtered || !c.isMarked(p, row)):
			return nil, nil, fmt.Errorf("%w: earlier changes leave no row with the values that a change lacks", lake.ErrDiverged)
		case fate == hasNoSource:
			loans = loans[:0]
		case len(loans) == 0 && (p == inserting || fate == needsLake):
			continue
		case fate == isWhole:
			whole.add(row)
		default:
			partial.add(row)
		}
		t.gone.add(row)
		for _, l := range loans {
			l.from.wanted.add(l.row)
		}
	}
	return whole, partial, nil
}

// rewrite appends the first columns of some rows to a track, with the values that they take from others.
func (c *completion) rewrite(ctx context.Context, p phase, rows rowSet, width int, to *track) error {
	if len(rows) == 0 {
		return nil
	}
	s := c.trackOf(p).where(rows.has)
	s.columns = series(0, width)
	var loans []loan
	return s.each(ctx, func(record arrow.RecordBatch, rows []int64) error {
		q := newQuilt(record)
		defer q.release()
		for i, row := range rows {
			loans, _ = c.loans(loans[:0], p, row)
			if err := q.addRow(loans); err != nil {
				return err
			}
			if q.lentBytes < quiltBytes && i < len(rows)-1 {
				continue
			}
			sewn, err := q.finish()
			if err != nil {
				return err
			}
			c.leaveOutUnseen(sewn, to)
			err = to.append(sewn, c.batches)
			sewn.Release()
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// leaveOutUnseen takes out those of the versions that a track gets next which end where they began. Nobody ever saw them:
// their transaction came in several batches.
func (c *completion) leaveOutUnseen(versions arrow.RecordBatch, to *track) {
	if c.shape.EventWidth == 0 {
		return
	}
	last := len(c.shape.Columns) - 1
	began := arrow.GetValues[int64](versions.Column(last-c.shape.EventWidth).Data(), 1)
	ended := versions.Column(last)
	for i, position := range arrow.GetValues[int64](ended.Data(), 1) {
		if ended.IsValid(i) && position == began[i] {
			to.gone.add(to.rows + int64(i))
		}
	}
}
