package cdc

import (
	"github.com/lakeferry/lakeferry/internal/pgoutput"
)

// Predicate takes the texts of some rows' [Table.Inputs], by column and in the reader's encoding, with nil for NULL.
// It returns the numbers of the rows that pass, and must not keep the texts.
type Predicate func(rows int, columns [][][]byte) ([]int32, error)

// Filter takes out the rows and versions that fail the predicate. Their keys stay among the deletes, which may then name
// rows that the consumer lacks. The error is a [*ResyncError] if a value that the predicate needs was not sent.
func (c *Changes) Filter(predicate Predicate) error {
	f := &sieve{changes: c, predicate: predicate, texts: c.newTexts(c.table.Inputs)}
	defer f.keys.release()
	err := f.sift(int(c.index.count), func(i int) (span, bool) {
		n := uint32(i)
		return c.rowOf(c.index.at(n)), c.table.SoftDelete && c.keptAt(n).deleted
	}, func(i int) {
		e := c.index.at(uint32(i))
		*e = entry{key: e.key, removed: e.removed}
		if len(c.table.Key) == 0 {
			e.removed = 0
		}
	})
	if err != nil {
		return err
	}
	versions := &c.kept.versions
	return f.sift(int(versions.count), func(i int) (span, bool) {
		switch v := versions.at(uint32(i)); {
		case v.void:
			return span{}, false
		case len(c.table.Key) == 0:
			// The end of a row that fails must not go to one that passes, and that differs only in an input.
			return c.index.at(v.entry).key, false
		default:
			return v.row, false
		}
	}, func(i int) { versions.at(uint32(i)).void = true })
}

// sieve asks the predicate about many rows at once, and about equal inputs only once.
type sieve struct {
	changes   *Changes
	predicate Predicate

	// questions numbers the open ones by their cells, which keys holds.
	questions index
	keys      arena
	texts     *texts
	// waiting holds the rows whose question is open.
	waiting []waitingRow
	cells   []pgoutput.Cell
	key     []byte
}

type waitingRow struct{ row, question int32 }

const maxQuestions, maxQuestionBytes = 50_000, 8 << 20

// sift drops those of n rows that fail. A row that is empty is passed over. So is one that lacks an input but is
// spare: a deleted one, which is kept just if the consumer has it.
func (f *sieve) sift(n int, rowAt func(int) (row span, spare bool), drop func(int)) error {
	for i := range n {
		row, spare := rowAt(i)
		if row.length == 0 {
			continue
		}
		question, err := f.ask(row)
		if err != nil {
			return err
		}
		if question < 0 && !spare {
			return f.changes.table.resync(f.changes.Table,
				"Postgres did not send an out-of-line value that its filter reads, as it would with REPLICA IDENTITY FULL")
		}
		if question >= 0 {
			f.waiting = append(f.waiting, waitingRow{int32(i), question})
		}
		if f.questions.count == maxQuestions || f.keys.used > maxQuestionBytes {
			if err := f.settle(drop); err != nil {
				return err
			}
		}
	}
	return f.settle(drop)
}

// ask returns the number of the question about a row, or -1 if the row lacks an input.
func (f *sieve) ask(row span) (int32, error) {
	f.cells = split(f.cells, f.changes.arena.bytes(row))
	f.key = append(f.key[:0], 0) // An index takes no empty key, and a filter may read no column.
	for _, column := range f.changes.table.Inputs {
		if f.cells[column].Tag() == pgoutput.TagUnsent {
			return -1, nil
		}
		f.key = append(f.key, f.cells[column]...)
	}
	question, added := f.questions.find(&f.keys, f.key)
	if !added {
		return int32(question), nil
	}
	return int32(question), f.texts.add(f.cells)
}

func (f *sieve) settle(drop func(int)) error {
	if len(f.waiting) == 0 {
		return nil
	}
	passing, err := f.predicate(int(f.questions.count), f.texts.values)
	if err != nil {
		return err
	}
	passes := make([]bool, f.questions.count)
	for _, question := range passing {
		passes[question] = true
	}
	for _, w := range f.waiting {
		if !passes[w.question] {
			drop(int(w.row))
		}
	}
	f.questions = index{}
	f.keys.release()
	f.texts.reset()
	f.waiting = f.waiting[:0]
	return nil
}
