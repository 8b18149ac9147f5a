// Package pgoutput parses version 1 of Postgres's logical replication protocol, with text or binary values.
// It does no I/O, and a row message costs no allocation.
package pgoutput

import (
	"bytes"
	"encoding/binary"
	"fmt"
)

// Kind is the first byte of a message.
type Kind byte

// The kinds of message that protocol version 1 has.
const (
	KindBegin    Kind = 'B'
	KindCommit   Kind = 'C'
	KindOrigin   Kind = 'O'
	KindRelation Kind = 'R'
	KindType     Kind = 'Y'
	KindInsert   Kind = 'I'
	KindUpdate   Kind = 'U'
	KindDelete   Kind = 'D'
	KindTruncate Kind = 'T'
	KindLogical  Kind = 'M'
)

// Message is one parsed message. Fields that its Kind does not use are zero.
// Old, New, Prefix and Content alias the input of Parse.
type Message struct {
	Kind Kind

	CommitLSN  uint64 // Begin and Commit
	EndLSN     uint64 // Commit
	CommitTime int64  // Begin and Commit, in microseconds since 2000
	XID        uint32 // Begin

	RelationID         uint32 // Insert, Update, Delete and Relation
	Old, New           Tuple  // nil when absent
	OldCount, NewCount int    // how many cells Old and New hold
	OldIsKey           bool   // Old holds the identity's columns only, and NULL for the others
	Unsent             bool   // New holds a cell with TagUnsent

	Relation  *Relation // freshly allocated
	Truncated []uint32  // relation ids, freshly allocated

	Prefix, Content []byte // Logical
	Transactional   bool   // Logical
}

// Relation describes the tuples that follow it for one table.
type Relation struct {
	ID           uint32
	Schema, Name string // Schema is empty for pg_catalog
	Identity     byte   // pg_class.relreplident
	Columns      []Column
}

// Column is one published column of a Relation.
type Column struct {
	Name     string
	Key      bool // part of the replica identity
	TypeOID  uint32
	Modifier int32
}

// Parse overwrites m with the message in data. It validates all of it, so walking a Tuple cannot fail.
// After an error m holds nothing of use.
func Parse(data []byte, m *Message) error {
	r := reader{rest: data}
	*m = Message{}
	m.Kind = Kind(r.uint8())
	switch m.Kind {
	case KindInsert, KindUpdate, KindDelete:
		m.readChange(&r)
	case KindBegin:
		m.CommitLSN = r.uint64()
		m.CommitTime = int64(r.uint64())
		m.XID = r.uint32()
	case KindCommit:
		r.uint8() // flags
		m.CommitLSN = r.uint64()
		m.EndLSN = r.uint64()
		m.CommitTime = int64(r.uint64())
	case KindOrigin:
		r.uint64() // position on the origin
		r.name()
	case KindRelation:
		m.Relation = readRelation(&r)
		m.RelationID = m.Relation.ID
	case KindType:
		r.uint32() // oid
		r.name()   // schema
		r.name()
	case KindTruncate:
		m.Truncated = readTruncated(&r)
	case KindLogical:
		m.Transactional = r.uint8()&1 != 0
		r.uint64() // position
		m.Prefix = r.name()
		m.Content = r.take(r.uint32())
	default:
		r.fail()
	}
	if r.failed || len(r.rest) > 0 {
		return fmt.Errorf("malformed pgoutput message of kind %q and %d bytes", byte(m.Kind), len(data))
	}
	return nil
}

func (m *Message) readChange(r *reader) {
	m.RelationID = r.uint32()
	part := r.uint8()
	if m.Kind != KindInsert && (part == 'K' || part == 'O') {
		m.OldIsKey = part == 'K'
		m.Old, m.OldCount, _ = readTuple(r)
		if m.Kind == KindDelete {
			return
		}
		part = r.uint8()
	}
	if m.Kind == KindDelete || part != 'N' {
		r.fail()
		return
	}
	m.New, m.NewCount, m.Unsent = readTuple(r)
}

func readRelation(r *reader) *Relation {
	relation := &Relation{ID: r.uint32(), Schema: string(r.name()), Name: string(r.name()), Identity: r.uint8()}
	const shortestColumn = 10
	relation.Columns = make([]Column, r.count(uint32(r.uint16()), shortestColumn))
	for i := range relation.Columns {
		relation.Columns[i] = Column{Key: r.uint8()&1 != 0, Name: string(r.name()), TypeOID: r.uint32(), Modifier: int32(r.uint32())}
	}
	return relation
}

func readTruncated(r *reader) []uint32 {
	n := r.uint32()
	r.uint8() // CASCADE and RESTART IDENTITY
	ids := make([]uint32, r.count(n, 4))
	for i := range ids {
		ids[i] = r.uint32()
	}
	return ids
}

// reader consumes the fields of a message. Past the end it returns zeros and sets failed,
// so that a parser checks only once.
type reader struct {
	rest   []byte
	failed bool
}

// zeros stands in for a field that is missing.
var zeros [8]byte

func (r *reader) fail() {
	r.rest = nil
	r.failed = true
}

func (r *reader) take(n uint32) []byte {
	if uint64(n) > uint64(len(r.rest)) {
		r.fail()
		return zeros[:]
	}
	field := r.rest[:n:n]
	r.rest = r.rest[n:]
	return field
}

func (r *reader) uint8() byte    { return r.take(1)[0] }
func (r *reader) uint16() uint16 { return binary.BigEndian.Uint16(r.take(2)) }
func (r *reader) uint32() uint32 { return binary.BigEndian.Uint32(r.take(4)) }
func (r *reader) uint64() uint64 { return binary.BigEndian.Uint64(r.take(8)) }

// name reads a string that ends in a zero byte.
func (r *reader) name() []byte {
	name, rest, found := bytes.Cut(r.rest, []byte{0})
	if !found {
		r.fail()
		return nil
	}
	r.rest = rest
	return name
}

// count returns n if the rest of the message can hold n items of at least size bytes,
// so that a corrupt count cannot cause a huge allocation.
func (r *reader) count(n uint32, size int) int {
	if uint64(n) > uint64(len(r.rest)/size) {
		r.fail()
		return 0
	}
	return int(n)
}
