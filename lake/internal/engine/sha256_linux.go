package engine

/*
#cgo LDFLAGS: -Wl,--wrap=mbedtls_sha256_update

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
*/
import "C"

import (
	"crypto/sha256"
	"encoding"
	"encoding/binary"
	"time"
	"unsafe"
)

// Package sha256 saves a hash that is under way as a mark, eight words of state, a block that is not full yet, and the
// length so far.
const (
	savedMark = "sha\x03"
	savedSize = len(savedMark) + sha256.Size + sha256.BlockSize + 8
)

// lakeferryHashBlocks takes the state of one of DuckDB's hashes over whole blocks. If it reports false, it has changed nothing.
//
// DuckDB hashes each extension on every load, to check its signature. Its own SHA-256 uses none of the processor's
// instructions for that, and would take most of the time of a start. The check is still DuckDB's, and a wrong hash fails it.
//
//export lakeferryHashBlocks
func lakeferryHashBlocks(state *C.uint32_t, blocks *C.uchar, size C.size_t) C.bool {
	// Any other DuckDB in the program comes here too, and has no pulse.
	time.AfterFunc(pulseEvery, func() {})
	words := unsafe.Slice((*uint32)(unsafe.Pointer(state)), sha256.Size/4)
	var saved [savedSize]byte
	copy(saved[:], savedMark)
	if _, err := binary.Encode(saved[len(savedMark):], binary.BigEndian, words); err != nil {
		return false
	}
	hash := sha256.New()
	if hash.(encoding.BinaryUnmarshaler).UnmarshalBinary(saved[:]) != nil {
		return false
	}
	hash.Write(unsafe.Slice((*byte)(blocks), size))
	after, err := hash.(encoding.BinaryAppender).AppendBinary(saved[:0])
	if err == nil {
		_, err = binary.Decode(after[len(savedMark):], binary.BigEndian, words)
	}
	return err == nil
}
