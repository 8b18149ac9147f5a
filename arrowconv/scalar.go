package arrowconv

import (
	"encoding/binary"
	"encoding/hex"
	"math"
	"strconv"
	"unsafe"
)

func binaryBool(v *vector, value []byte) error {
	if len(value) != 1 || value[0] > 1 {
		return errMalformed
	}
	v.slots.claim(1)[0] = value[0]
	return nil
}

func textBool(v *vector, value []byte) error {
	switch string(value) {
	case "t":
		v.slots.claim(1)[0] = 1
	case "f":
		v.slots.claim(1)[0] = 0
	default:
		return errMalformed
	}
	return nil
}

func printBool(dst, value []byte) ([]byte, error) {
	if len(value) != 1 || value[0] > 1 {
		return nil, errMalformed
	}
	return append(dst, "ft"[value[0]]), nil
}

func binary16(v *vector, value []byte) error {
	if len(value) != 2 {
		return errMalformed
	}
	binary.NativeEndian.PutUint16(v.slots.claim(2), binary.BigEndian.Uint16(value))
	return nil
}

func binary32(v *vector, value []byte) error {
	if len(value) != 4 {
		return errMalformed
	}
	v.slots.put32(binary.BigEndian.Uint32(value))
	return nil
}

func binary64(v *vector, value []byte) error {
	if len(value) != 8 {
		return errMalformed
	}
	v.slots.put64(binary.BigEndian.Uint64(value))
	return nil
}

// parseDigits reads 1 to 19 decimal digits, which cannot overflow.
func parseDigits(digits []byte) (n uint64, ok bool) {
	for _, c := range digits {
		if c-'0' > 9 {
			return 0, false
		}
		n = 10*n + uint64(c-'0')
	}
	return n, len(digits) >= 1 && len(digits) <= 19
}

func parseInt(text []byte) (int64, bool) {
	if len(text) > 0 && text[0] == '-' {
		n, ok := parseDigits(text[1:])
		return -int64(n), ok && n <= 1<<63
	}
	n, ok := parseDigits(text)
	return int64(n), ok && n <= math.MaxInt64
}

func textInt16(v *vector, value []byte) error {
	n, ok := parseInt(value)
	if !ok || n != int64(int16(n)) {
		return errMalformed
	}
	binary.NativeEndian.PutUint16(v.slots.claim(2), uint16(n))
	return nil
}

func textInt32(v *vector, value []byte) error {
	n, ok := parseInt(value)
	if !ok || n != int64(int32(n)) {
		return errMalformed
	}
	v.slots.put32(uint32(n))
	return nil
}

func textInt64(v *vector, value []byte) error {
	n, ok := parseInt(value)
	if !ok {
		return errMalformed
	}
	v.slots.put64(uint64(n))
	return nil
}

func textOID(v *vector, value []byte) error {
	n, ok := parseDigits(value)
	if !ok || n > math.MaxUint32 {
		return errMalformed
	}
	v.slots.put32(uint32(n))
	return nil
}

func binaryLongOID(v *vector, value []byte) error {
	if len(value) != 4 {
		return errMalformed
	}
	v.slots.put64(uint64(binary.BigEndian.Uint32(value)))
	return nil
}

func textLongOID(v *vector, value []byte) error {
	n, ok := parseDigits(value)
	if !ok || n > math.MaxUint32 {
		return errMalformed
	}
	v.slots.put64(n)
	return nil
}

func printInt[T int16 | int32 | int64 | uint32](dst, value []byte) ([]byte, error) {
	var n T
	if len(value) != int(unsafe.Sizeof(n)) {
		return nil, errMalformed
	}
	for _, b := range value {
		n = n<<8 | T(b)
	}
	return strconv.AppendInt(dst, int64(n), 10), nil
}

func binaryUUID(v *vector, value []byte) error {
	if len(value) != 16 {
		return errMalformed
	}
	*(*[16]byte)(v.slots.claim(16)) = [16]byte(value)
	return nil
}

func textUUID(v *vector, value []byte) error {
	if len(value) != 36 || value[8] != '-' || value[13] != '-' || value[18] != '-' || value[23] != '-' {
		return errMalformed
	}
	var digits [32]byte
	copy(digits[:], value[:8])
	copy(digits[8:], value[9:13])
	copy(digits[12:], value[14:18])
	copy(digits[16:], value[19:23])
	copy(digits[20:], value[24:])
	var id [16]byte
	if _, err := hex.Decode(id[:], digits[:]); err != nil {
		return errMalformed
	}
	return binaryUUID(v, id[:])
}

func printUUID(dst, value []byte) ([]byte, error) {
	if len(value) != 16 {
		return nil, errMalformed
	}
	dst = hex.AppendEncode(dst, value[:4])
	for _, group := range [...][]byte{value[4:6], value[6:8], value[8:10], value[10:]} {
		dst = hex.AppendEncode(append(dst, '-'), group)
	}
	return dst, nil
}
