package arrange

import (
	"bytes"
	"cmp"
	"container/heap"

	"github.com/apache/arrow-go/v18/arrow"
)

// run is sorted rows, of which one record is in memory.
type run struct {
	// read returns each record from next up to end, which the caller releases.
	read      func(record int) (arrow.RecordBatch, error)
	next, end int
	batch     batch
	// head is the first row that has not been taken.
	head place
	key  []byte
}

// runs is a heap, with the run on top whose head comes first. Earlier runs go first among equals.
type runs []*run

func (r runs) Len() int      { return len(r) }
func (r runs) Swap(i, j int) { r[i], r[j] = r[j], r[i] }
func (r *runs) Push(any)     { panic("arrange: a merge gets no more runs") }

func (r runs) Less(i, j int) bool {
	return cmp.Or(bytes.Compare(r[i].key, r[j].key), cmp.Compare(r[i].head.in, r[j].head.in)) < 0
}

func (r *runs) Pop() any {
	*r = (*r)[:len(*r)-1]
	return nil
}

// merge makes one series of several runs.
type merge struct {
	schema *arrow.Schema
	order  Order
	size   recordSize
	picks  picks
	// batches holds that of each run. A run that has ended keeps its last record.
	batches []*batch
	waiting runs
}

// add takes a run that has a record.
func (m *merge) add(first, end int, read func(record int) (arrow.RecordBatch, error)) error {
	r := &run{read: read, next: first, end: end, head: place{in: uint32(len(m.batches))}}
	m.batches = append(m.batches, &r.batch)
	m.waiting = append(m.waiting, r)
	if _, err := m.load(r); err != nil {
		return err
	}
	heap.Init(&m.waiting)
	return nil
}

func (m *merge) load(r *run) (more bool, err error) {
	if r.next == r.end {
		return false, nil
	}
	record, err := r.read(r.next)
	if err != nil {
		return false, err
	}
	r.next++
	r.batch.take(record, m.order)
	r.head.row = 0
	r.key = r.batch.keys.of(0)
	return true, nil
}

// hasBefore reports whether a row is left whose key is less than limit.
func (m *merge) hasBefore(limit string) bool {
	return len(m.waiting) > 0 && string(m.waiting[0].key) < limit
}

// next returns some of the rows before limit, of which there must be one. The caller releases them unless there is an error.
func (m *merge) next(limit string) (arrow.RecordBatch, error) {
	for {
		r := m.waiting[0]
		m.picks.addRow(r.head)
		full := m.size.fill(r.batch.sizes[r.head.row])
		r.head.row++
		if int(r.head.row) == len(r.batch.sizes) {
			return m.cutAndLoad(r)
		}
		if key := r.batch.keys.of(r.head.row); !bytes.Equal(key, r.key) {
			r.key = key
			heap.Fix(&m.waiting, 0)
			full = full || !m.hasBefore(limit)
		}
		if full {
			return m.cut(), nil
		}
	}
}

func (m *merge) cut() arrow.RecordBatch {
	record := gather(m.schema, columnsOf(m.batches), m.picks)
	m.picks.clear()
	m.size.clear()
	return record
}

// cutAndLoad ends a record, because the first run's is about to be replaced.
func (m *merge) cutAndLoad(first *run) (arrow.RecordBatch, error) {
	record := m.cut()
	switch more, err := m.load(first); {
	case err != nil:
		record.Release()
		return nil, err
	case more:
		heap.Fix(&m.waiting, 0)
	default:
		heap.Pop(&m.waiting)
	}
	return record, nil
}

func (m *merge) release() {
	for _, b := range m.batches {
		b.release()
	}
}

// recordSize says when a record is full: with the row that takes it to limit bytes, or to what the CPU's cache holds.
type recordSize struct{ limit, bytes, rows int }

// fill adds a row of some bytes.
func (s *recordSize) fill(bytes int) (full bool) {
	const mostRows = 8192
	s.bytes += bytes
	s.rows++
	return s.bytes >= s.limit || s.rows >= mostRows
}

func (s *recordSize) clear() { *s = recordSize{limit: s.limit} }
