package parquet

import (
	"encoding/binary"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// The definition levels of a column of lists.
const (
	nullList = iota
	emptyList
	nullElement
	presentElement
)

// levels says where a chunk's values belong. Each value, NULL and empty list takes one slot.
type levels struct {
	slots int
	// present is the definition level of a slot with a value.
	present uint8
	// definition is empty if every row is one value. repetition is empty unless the rows are lists.
	definition, repetition []uint8

	picks  []int32
	pieces []piece
}

// piece is those values of an array that are not NULL.
type piece struct {
	leaf arrow.Array
	// picks holds their indexes, unless they are the whole array.
	picks []int32
	whole bool
}

func (p *piece) len() int {
	if p.whole {
		return p.leaf.Len()
	}
	return len(p.picks)
}

func (p *piece) at(i int) int {
	if p.whole {
		return i
	}
	return int(p.picks[i])
}

// flatten works out the levels of a chunk, and returns its values and their number.
func (l *levels) flatten(c *column, arrays []arrow.Array) (pieces []piece, values int) {
	*l = levels{present: 1, definition: l.definition[:0], repetition: l.repetition[:0], picks: l.picks[:0], pieces: l.pieces[:0]}
	dense := !c.list && !slices.ContainsFunc(arrays, func(a arrow.Array) bool { return a.NullN() > 0 })
	for _, a := range arrays {
		p := piece{leaf: a, whole: dense}
		first := len(l.picks)
		if list, ok := a.(*array.List); ok {
			p.leaf = list.ListValues()
			l.present = presentElement
			l.addLists(list)
		} else if !dense {
			l.addValues(a, 0, a.Len(), 0)
		}
		p.picks = l.picks[first:]
		l.pieces = append(l.pieces, p)
		values += p.len()
	}
	l.slots = len(l.definition)
	if dense {
		l.slots = values
	}
	return l.pieces, values
}

// addValues adds a slot for each of some values. It takes no branch on whether one is NULL, which is hard to predict.
func (l *levels) addValues(a arrow.Array, from, to int, nullLevel uint8) {
	slot := len(l.definition)
	picked := len(l.picks)
	definition := slices.Grow(l.definition, to-from)[:slot+to-from]
	picks := slices.Grow(l.picks, to-from)[:picked+to-from]
	bitmap := a.NullBitmapBytes()
	offset := a.Data().Offset()
	for i := from; i < to; i++ {
		valid := uint8(1)
		if len(bitmap) > 0 {
			valid = bitmap[(offset+i)>>3] >> ((offset + i) & 7) & 1
		}
		definition[slot] = nullLevel + valid
		picks[picked] = int32(i)
		slot++
		picked += int(valid)
	}
	l.definition = definition
	l.picks = picks[:picked]
}

func (l *levels) addLists(list *array.List) {
	if list.Len() == 0 {
		return
	}
	elements := list.ListValues()
	offsets := arrow.GetOffsets[int32](list.Data(), 1)
	// Each row takes a slot for each of its elements, or else one.
	slot := len(l.repetition)
	most := list.Len() + int(offsets[list.Len()]-offsets[0])
	repetition := slices.Grow(l.repetition, most)[:slot+most]
	for i := range repetition[slot:] {
		repetition[slot+i] = 1
	}
	from := offsets[0] // the elements from here on have no slots yet
	for row := range list.Len() {
		repetition[slot] = 0
		if length := int(offsets[row+1] - offsets[row]); length > 0 && list.IsValid(row) {
			slot += length
			continue
		}
		l.addValues(elements, int(from), int(offsets[row]), nullElement)
		l.definition = append(l.definition, nullList+bit(list.IsValid(row)))
		from = offsets[row+1]
		slot++
	}
	l.addValues(elements, int(from), int(offsets[list.Len()]), nullElement)
	l.repetition = repetition[:slot]
}

// append appends the levels of some slots, as a data page starts with them.
func (l *levels) append(page []byte, from, to int) []byte {
	if len(l.repetition) > 0 {
		page = appendSized(page, func(b []byte) []byte { return appendRuns(b, l.repetition[from:to], 1) })
	}
	return appendSized(page, func(b []byte) []byte {
		if len(l.definition) == 0 {
			return append(binary.AppendUvarint(b, uint64(to-from)<<1), 1)
		}
		return appendRuns(b, l.definition[from:to], widthOf(uint64(l.present)))
	})
}

// skip passes at least some values from a slot on, up to the end of a row. It returns the slot there, and how many
// values it passed.
func (l *levels) skip(slot, values int) (end, passed int) {
	if len(l.definition) == 0 {
		return slot + values, values
	}
	for end = slot; end < l.slots && (passed < values || len(l.repetition) > 0 && l.repetition[end] > 0); end++ {
		passed += int(bit(l.definition[end] == l.present))
	}
	return end, passed
}
