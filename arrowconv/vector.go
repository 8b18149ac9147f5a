package arrowconv

import (
	"encoding/binary"
	"math/bits"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// widestSlot is the size of a UUID or a wide decimal. Reserving it whatever the type saves a load.
const widestSlot = 16

// vector collects the values of one column, or the elements of its lists.
//
// Each value, NULL or not, takes one slot. A slot holds the value itself (a Bool as a whole byte),
// or else the offset in data or in elements at which it starts. The validity bitmap reaches only a
// little past the last NULL, so other values never touch it. finish brings all this into Arrow's form.
type vector struct {
	slots    buffer
	data     buffer
	decode   decoder
	shortcut shortcut
	shift    uint8 // a slot has 1<<shift bytes
	offsets  bool  // slots hold offsets
	typ      Type
	elements *vector
	validity buffer
	text     *transcoder
}

func (v *vector) init(t Type, dataType arrow.DataType, isBinary bool, text *transcoder) {
	*v = vector{typ: t, text: text, shift: 2, offsets: true}
	c := codecOf(t)
	switch dataType := dataType.(type) {
	case *arrow.ListType:
		v.elements = new(vector)
		v.elements.init(t.element(), dataType.Elem(), isBinary, text)
		if t.List {
			c = listCodec
		}
	case arrow.FixedWidthDataType:
		v.shift = uint8(bits.Len(uint(dataType.BitWidth() / 16)))
		v.offsets = false
	}
	v.decode = c.text
	if isBinary {
		v.decode = c.binary
	}
	v.shortcut = shortcutFor(t, isBinary, text.convert != nil)
}

func (v *vector) len() int { return len(v.slots.bytes) >> (v.shift & 7) }

// payload returns the size of what the slots point to.
func (v *vector) payload() int {
	if v.elements != nil {
		return len(v.elements.slots.bytes) + len(v.elements.data.bytes)
	}
	return len(v.data.bytes)
}

// end returns the offset at which the next value starts.
func (v *vector) end() int {
	if v.elements != nil {
		return v.elements.len()
	}
	return len(v.data.bytes)
}

func (v *vector) appendNull() {
	i := v.len()
	v.slots.reserve(widestSlot)
	if i/8 >= len(v.validity.bytes) {
		v.extendValidity(i + 256)
	}
	v.validity.bytes[i/8] &^= 1 << (i & 7)
	if v.offsets {
		v.slots.put32(uint32(v.end()))
	} else {
		*(*[widestSlot]byte)(v.slots.room()) = [widestSlot]byte{}
		v.slots.claim(1 << (v.shift & 7))
	}
}

// insertNulls moves the values from first on apart, so that a NULL stands wherever present has 0. The slots are reserved.
func (v *vector) insertNulls(first int, present []uint8) {
	values := v.len() - first
	v.extendValidity(first + len(present))
	validity := v.validity.bytes
	for i, flag := range present {
		validity[uint(first+i)/8] &^= (1 - flag) << ((first + i) & 7)
	}
	// A NULL gets the slot of the value after it, which is right for an offset and harmless otherwise.
	clear(v.slots.room()[:widestSlot])
	if v.offsets {
		binary.NativeEndian.PutUint32(v.slots.room(), uint32(v.end()))
	}
	v.slots.claim((len(present) - values) << v.shift)
	slots := unsafe.Pointer(&v.slots.bytes[first<<v.shift])
	switch v.shift {
	case 0:
		spread((*uint8)(slots), values, present)
	case 1:
		spread((*uint16)(slots), values, present)
	case 2:
		spread((*uint32)(slots), values, present)
	case 3:
		spread((*uint64)(slots), values, present)
	default:
		spread((*[widestSlot]byte)(slots), values, present)
	}
}

func spread[T any](first *T, values int, present []uint8) {
	slots := unsafe.Slice(first, len(present))
	for i := len(present) - 1; i >= 0; i-- {
		values -= int(present[i])
		slots[i] = slots[values]
	}
}

func (v *vector) extendValidity(values int) {
	if missing := (values+7)/8 - len(v.validity.bytes); missing > 0 {
		added := v.validity.extend(missing)
		for i := range added {
			added[i] = 0xff
		}
	}
}

// truncate drops all but the first n values.
func (v *vector) truncate(n int) {
	if n >= v.len() {
		return
	}
	for i := n; i < 8*len(v.validity.bytes) && i < v.len(); i++ {
		bitutil.SetBit(v.validity.bytes, i)
	}
	v.validity.bytes = v.validity.bytes[:min(len(v.validity.bytes), (n+7)/8)]
	if v.offsets {
		end := int(binary.NativeEndian.Uint32(v.slots.bytes[4*n:]))
		if v.elements != nil {
			v.elements.truncate(end)
		} else {
			v.data.bytes = v.data.bytes[:end]
		}
	}
	v.slots.bytes = v.slots.bytes[:n<<v.shift]
}

// finish hands the values over to Arrow, and leaves the vector empty.
func (v *vector) finish(dataType arrow.DataType) arrow.ArrayData {
	n := v.len()
	validity, nulls := v.finishValidity(n)
	if v.offsets {
		v.slots.reserve(4)
		v.slots.put32(uint32(v.end()))
	}
	if dataType.ID() == arrow.BOOL {
		v.slots.bytes = packBits(v.slots.bytes)
	}
	buffers := append(make([]*memory.Buffer, 0, 3), validity, v.slots.handOver())
	var children []arrow.ArrayData
	if list, ok := dataType.(*arrow.ListType); ok {
		children = []arrow.ArrayData{v.elements.finish(list.Elem())}
		defer children[0].Release()
	} else if v.offsets {
		buffers = append(buffers, v.data.handOver())
	}
	data := array.NewData(dataType, n, buffers, children, nulls, 0)
	for _, b := range buffers {
		if b != nil {
			b.Release()
		}
	}
	return data
}

func (v *vector) finishValidity(n int) (validity *memory.Buffer, nulls int) {
	if len(v.validity.bytes) > 0 {
		v.extendValidity(n)
		nulls = n - bitutil.CountSetBits(v.validity.bytes, 0, n)
	}
	if nulls == 0 {
		v.validity.free()
		return nil, 0
	}
	// A spare byte lets a reader that starts inside a byte shift whole bytes into place.
	v.extendValidity(n + 8)
	return v.validity.handOver(), nulls
}

// packBits turns bytes that are 0 or 1 into bits, in place.
func packBits(flags []byte) []byte {
	for i := 0; i < len(flags); i += 8 {
		var packed byte
		for bit, flag := range flags[i:min(i+8, len(flags))] {
			packed |= flag << bit
		}
		flags[i/8] = packed
	}
	return flags[:(len(flags)+7)/8]
}

func (v *vector) free() {
	v.slots.free()
	v.data.free()
	v.validity.free()
	if v.elements != nil {
		v.elements.free()
	}
}
