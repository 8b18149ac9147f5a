package source

import (
	"encoding/binary"
	"errors"
)

// ErrTuple is for a row that does not have the fields that its query asks for.
var ErrTuple = errors.New("a row of a binary COPY is malformed")

// Each passes on the n fields of each row, which are valid only during the call. NULL is nil.
func (r *Rows) Each(n int, visit func(fields [][]byte) error) error {
	fields := make([][]byte, n)
	for {
		tuple, err := r.Next()
		if tuple == nil {
			return err
		}
		if len(tuple) < 2 || int(binary.BigEndian.Uint16(tuple)) != n {
			return ErrTuple
		}
		tuple = tuple[2:]
		for i := range fields {
			if fields[i], tuple, err = CutField(tuple); err != nil {
				return err
			}
		}
		if err := visit(fields); err != nil {
			return err
		}
	}
}

// CutField cuts off a value that follows its length, as in a row or an array. NULL is nil.
func CutField(data []byte) (field, rest []byte, err error) {
	if len(data) < 4 {
		return nil, nil, ErrTuple
	}
	length := int(int32(binary.BigEndian.Uint32(data)))
	data = data[4:]
	switch {
	case length < 0:
		return nil, data, nil
	case length > len(data):
		return nil, nil, ErrTuple
	}
	return data[:length], data[length:], nil
}

// EachNumbers is Each for rows of n values of type bigint.
func (r *Rows) EachNumbers(n int, visit func(numbers []int64) error) error {
	numbers := make([]int64, n)
	return r.Each(n, func(fields [][]byte) error {
		for i, field := range fields {
			if len(field) != 8 {
				return ErrTuple
			}
			numbers[i] = int64(binary.BigEndian.Uint64(field))
		}
		return visit(numbers)
	})
}
