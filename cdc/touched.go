package cdc

import (
	"iter"

	"github.com/lakeferry/lakeferry/internal/pgoutput"
)

// touch notes the keys of a change, even those that the batch both adds and removes.
func (c *Changes) touch(m *pgoutput.Message) error {
	note := func(cells []pgoutput.Cell) error {
		n, added, err := c.findKey(cells)
		if err != nil {
			return err
		}
		// The entry has no row, so its origin is free to hold the relation.
		if e := c.index.at(n); added {
			e.removed = 1
			e.origin = m.RelationID
		} else if e.origin != m.RelationID {
			e.origin = 0
		}
		return nil
	}
	if m.Old != nil {
		if err := note(c.scratch.old); err != nil {
			return err
		}
	}
	if m.New == nil {
		return nil
	}
	return note(c.scratch.new)
}

// Touched yields each key of a table with KeysOnly: the oid of its relation, or 0 if it was in several, and the texts of
// its columns in the reader's encoding. The slice is reused, and the texts last as long as the batch.
func (c *Changes) Touched() iter.Seq2[uint32, [][]byte] {
	return func(yield func(uint32, [][]byte) bool) {
		texts := make([][]byte, len(c.table.Key))
		for n := range c.index.count {
			e := c.index.at(n)
			c.cells = split(c.cells, c.arena.bytes(e.key))
			for i, cell := range c.cells {
				texts[i] = cell.Value()
			}
			if !yield(e.origin, texts) {
				return
			}
		}
	}
}
