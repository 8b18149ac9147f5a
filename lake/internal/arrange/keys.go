package arrange

import (
	"encoding/binary"
	"math"
	"sync"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
)

// Term is a field by which rows are divided or ordered. It is no list.
type Term struct {
	Field int
	// Unit is "year", "month" or "day" for that period of a date or timestamp in UTC, or "" for the value itself.
	Unit       string
	Descending bool
}

// Order says how rows are to lie. Values compare as they do in DuckDB, and NULL comes last in either direction.
type Order struct{ Partition, Sort []Term }

// Each term's part of a key starts with one of the first two bytes, so the third follows whatever can come next.
const (
	hasValue = 0
	isNull   = 1
	afterAll = "\x02"
)

// keys holds, for each row of a record, bytes that compare as the rows do. No key is the start of another.
type keys struct {
	bytes []byte
	// starts has a last entry for the end. splits holds where the part for the partition ends.
	starts, splits []int
}

func (k *keys) of(row uint32) []byte { return k.bytes[k.starts[row]:k.starts[row+1]] }

func (k *keys) partition(row uint32) []byte { return k.bytes[k.starts[row]:k.splits[row]] }

// fill reuses the memory of the keys that k has had.
func (k *keys) fill(record arrow.RecordBatch, order Order) {
	partition := encodersOf(record, order.Partition)
	sort := encodersOf(record, order.Sort)
	rows := int(record.NumRows())
	k.starts = resize(k.starts, rows+1)
	k.splits = resize(k.splits, rows)
	bytes := k.bytes[:0]
	for row := range rows {
		k.starts[row] = len(bytes)
		for i := range partition {
			bytes = partition[i].append(bytes, row)
		}
		k.splits[row] = len(bytes)
		for i := range sort {
			bytes = sort[i].append(bytes, row)
		}
	}
	k.starts[rows] = len(bytes)
	k.bytes = bytes
}

// encoder appends a term's part of the keys of one record.
type encoder struct {
	validity   []byte
	offset     int
	descending bool
	value      appender
}

// An appender appends the bytes for the value in a row, in ascending order.
type appender func(key []byte, row int) []byte

func encodersOf(record arrow.RecordBatch, terms []Term) []encoder {
	encoders := make([]encoder, len(terms))
	for i, t := range terms {
		data := record.Column(t.Field).Data()
		encoders[i] = encoder{validity: validityOf(data), offset: data.Offset(), descending: t.Descending, value: appenderOf(data, t.Unit)}
	}
	return encoders
}

func (e *encoder) append(key []byte, row int) []byte {
	if e.validity != nil && bitutil.BitIsNotSet(e.validity, e.offset+row) {
		return append(key, isNull)
	}
	start := len(key) + 1
	key = e.value(append(key, hasValue), row)
	for i := start; e.descending && i < len(key); i++ {
		key[i] = ^key[i]
	}
	return key
}

func appenderOf(data arrow.ArrayData, unit string) appender {
	switch kind := data.DataType().ID(); {
	case kind == arrow.DATE32 && unit != "":
		return periods(valuesOf[int32](data), 1, math.MaxInt32, unit)
	case kind == arrow.TIMESTAMP && unit != "":
		return periods(valuesOf[int64](data), int64(24*time.Hour/time.Microsecond), math.MaxInt64, unit)
	case kind == arrow.BOOL:
		return bools(data)
	case kind == arrow.STRING || kind == arrow.BINARY:
		return texts(data)
	case kind == arrow.FIXED_SIZE_BINARY:
		values := valuesOf[[16]byte](data)
		return func(key []byte, row int) []byte { return append(key, values[row][:]...) }
	case kind == arrow.DECIMAL128:
		values := valuesOf[[2]uint64](data)
		return func(key []byte, row int) []byte {
			return binary.BigEndian.AppendUint64(appendSigned(key, int64(values[row][1])), values[row][0])
		}
	case kind == arrow.FLOAT32:
		return floats(valuesOf[float32](data))
	case kind == arrow.FLOAT64:
		return floats(valuesOf[float64](data))
	case kind == arrow.UINT32:
		return integers(valuesOf[uint32](data))
	case widthOf(data.DataType()) == 2:
		return integers(valuesOf[int16](data))
	case widthOf(data.DataType()) == 4:
		return integers(valuesOf[int32](data))
	}
	return integers(valuesOf[int64](data))
}

func appendSigned(key []byte, n int64) []byte {
	return binary.BigEndian.AppendUint64(key, uint64(n)^1<<63)
}

func integers[T int16 | int32 | uint32 | int64](values []T) appender {
	return func(key []byte, row int) []byte { return appendSigned(key, int64(values[row])) }
}

func bools(data arrow.ArrayData) appender {
	bits := bytesOf(data, 1)
	offset := data.Offset()
	return func(key []byte, row int) []byte { return append(key, bits[(offset+row)/8]>>((offset+row)%8)&1) }
}

// floats takes both zeros for equal, and all NaNs for one value above infinity.
func floats[T float32 | float64](values []T) appender {
	return func(key []byte, row int) []byte {
		value := float64(values[row])
		magnitude := int64(math.Float64bits(math.Abs(value)))
		switch {
		case math.IsNaN(value):
			magnitude = math.MaxInt64
		case value < 0:
			magnitude = -magnitude
		}
		return appendSigned(key, magnitude)
	}
}

// texts ends each with two zeros, and so follows a zero within it with a one.
func texts(data arrow.ArrayData) appender {
	offsets := offsetsOf(data)
	all := bytesOf(data, 2)
	return func(key []byte, row int) []byte {
		for _, c := range all[offsets[row]:offsets[row+1]] {
			key = append(key, c)
			if c == 0 {
				key = append(key, 1)
			}
		}
		return append(key, 0, 0)
	}
}

func periods[T int32 | int64](values []T, perDay, infinity T, unit string) appender {
	usual := usualPeriods[unit]()
	return func(key []byte, row int) []byte {
		value := values[row]
		period := int32(math.MaxInt32)
		if value <= -infinity {
			period = math.MinInt32
		} else if value < infinity {
			day := value / perDay
			if value%perDay < 0 {
				day--
			}
			if uint64(day) < uint64(len(usual)) {
				period = usual[day]
			} else {
				period = periodOf(int32(day), unit)
			}
		}
		return binary.BigEndian.AppendUint32(key, uint32(period)^1<<31)
	}
}

// usualPeriods holds, by unit, the periods of the days from 1970 to 2059. Working one out takes longer than sorting by it.
var usualPeriods = map[string]func() []int32{"year": listPeriods("year"), "month": listPeriods("month"), "day": listPeriods("day")}

func listPeriods(unit string) func() []int32 {
	return sync.OnceValue(func() []int32 {
		list := make([]int32, 1<<15)
		for day := range list {
			list[day] = periodOf(int32(day), unit)
		}
		return list
	})
}

// periodOf numbers the period of a day, which counts from 1970.
func periodOf(day int32, unit string) int32 {
	if unit == "day" {
		return day
	}
	year, month, _ := time.Unix(int64(day)*int64(24*time.Hour/time.Second), 0).UTC().Date()
	if unit == "year" {
		return int32(year)
	}
	return int32(12*year + int(month))
}
