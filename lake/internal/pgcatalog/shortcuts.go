package pgcatalog

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgtype"
)

// shortcuts spares one of DuckDB's connections most of its round trips. DuckDB waits for each answer before it asks again,
// and would ask a far catalog some twenty questions for each table of a commit. The type does no I/O.
//
//   - The checks and resets of DuckDB's pool are answered here. A connection that the server has ended is closed anyway,
//     and a reset would undo setUpSession.
//   - Nobody waits for BEGIN, nor for the end of a transaction that has only read. If either fails, the connection ends.
//     DuckLake reads before it writes, so no write can slip in without its BEGIN.
//   - Until it writes, a REPEATABLE READ transaction gets the same answer to the same query, so each is asked once.
//   - DuckLake asks the same questions of one table after another. With the first go those that followed it for the last table.
//   - The columns of one of DuckLake's queries are asked for once, whichever table it is about.
type shortcuts struct {
	// status is that of the transaction, as the client was last told.
	status byte
	// owed holds the answers that the server has yet to end, in order.
	owed []answer

	// reads is nil unless the transaction has only read.
	reads *reads

	// unsynced holds the messages of the extended protocol since the last Sync.
	unsynced []byte
	// descriptions holds the answers to Describe by the pattern of a query, and parsed is the pattern of the last Parse.
	descriptions map[string][]byte
	parsed       string
}

// answer is the server's side of one request, up to ReadyForQuery.
type answer struct {
	// unheard is set if the client has had another answer, or has not asked yet.
	unheard bool
	// keep, unless it is nil, gets the messages before ReadyForQuery, if they are few and hold no error.
	keep     func(messages []byte)
	messages []byte
}

// The statuses of a transaction in ReadyForQuery.
const (
	idle          = 'I'
	inTransaction = 'T'
)

func newShortcuts() *shortcuts { return &shortcuts{status: idle, descriptions: map[string][]byte{}} }

// request takes a message of the client's. It returns what the server is to get, and the client's answer if that needs no server.
func (s *shortcuts) request(message []byte) (toServer, toClient []byte) {
	switch message[0] {
	case 'Q':
		return s.query(message)
	case 'P', 'B', 'D', 'E', 'C':
		s.unsynced = append(s.unsynced, message...)
		return nil, nil
	}
	messages := slices.Concat(s.unsynced, message)
	s.unsynced = nil
	if message[0] == 'S' {
		return s.sync(messages)
	}
	return messages, nil
}

func (s *shortcuts) query(message []byte) (toServer, toClient []byte) {
	text := strings.TrimSuffix(string(message[header:]), "\x00")
	switch {
	case s.status == idle && text == "SELECT 1":
		return nil, s.ready(selectedOne)
	case s.status == idle && text == "DISCARD ALL":
		return nil, s.ready(completed(text))
	case s.status == idle && strings.TrimSuffix(text, " READ ONLY") == "BEGIN TRANSACTION ISOLATION LEVEL REPEATABLE READ":
		s.status = inTransaction
		s.reads = &reads{answers: map[string][]byte{}}
		s.owed = append(s.owed, answer{unheard: true})
		return message, s.ready(completed("BEGIN"))
	case s.reads != nil && (text == "COMMIT" || text == "ROLLBACK"):
		s.status = idle
		s.reads = nil
		s.owed = append(s.owed, answer{unheard: true})
		return message, s.ready(completed(text))
	case s.reads != nil && onlyReads(text):
		return s.read(text)
	}
	s.reads = nil
	s.owed = append(s.owed, answer{})
	return message, nil
}

// onlyReads knows how DuckDB scans a table, and how it looks one up.
func onlyReads(query string) bool {
	return strings.HasPrefix(query, "COPY (SELECT ") || strings.HasPrefix(query, "\nSELECT pg_namespace.oid AS namespace_id, relname,")
}

func (s *shortcuts) read(query string) (toServer, toClient []byte) {
	next := s.reads.foresee(query)
	if known, ok := s.reads.answers[query]; ok {
		return nil, s.ready(known)
	}
	// The client's own query goes last, so that all answers are here when it asks again.
	for _, text := range append(next, query) {
		if _, ok := s.reads.answers[text]; !ok {
			toServer = append(toServer, encode(&pgproto3.Query{String: text})...)
			s.owed = append(s.owed, answer{unheard: text != query, keep: s.reads.keeper(text)})
		}
	}
	return toServer, nil
}

var (
	// parseLakeQuery matches the body of a Parse without a name or parameters, and a Sync.
	parseLakeQuery  = regexp.MustCompile(`^\x00SELECT [^\x00]*\.ducklake_[^\x00]*\x00\x00\x00S\x00\x00\x00\x04$`)
	describeUnnamed = encode(&pgproto3.Describe{ObjectType: 'S'}, &pgproto3.Sync{})
)

// sync takes messages of the extended protocol. DuckDB parses and describes a query only to learn its columns, and then
// runs it as a COPY.
func (s *shortcuts) sync(messages []byte) (toServer, toClient []byte) {
	var keep func([]byte)
	switch pattern := s.parsed; {
	case s.reads != nil && messages[0] == 'P' && parseLakeQuery.Match(messages[header:]):
		s.parsed, _ = patternOf(string(messages[header:]))
		if s.descriptions[s.parsed] != nil {
			return nil, s.ready(encode(&pgproto3.ParseComplete{}))
		}
	case pattern != "" && bytes.Equal(messages, describeUnnamed):
		s.parsed = ""
		if known := s.descriptions[pattern]; known != nil {
			return nil, s.ready(known)
		}
		keep = func(description []byte) { s.descriptions[pattern] = description }
	default:
		s.parsed = ""
		s.reads = nil
	}
	s.owed = append(s.owed, answer{keep: keep})
	return messages, nil
}

// reply takes a message of the server's, and reports whether the client is to get it.
func (s *shortcuts) reply(message []byte) (heard bool) {
	if len(s.owed) == 0 {
		return true
	}
	a := &s.owed[0]
	heard = !a.unheard
	switch {
	case message[0] == 'Z':
		if a.keep != nil {
			a.keep(a.messages)
		}
		if heard {
			s.status = message[len(message)-1]
		}
		s.owed = s.owed[1:]
	case message[0] == 'E':
		a.keep = nil
		s.reads = nil
	case a.keep != nil && len(a.messages)+len(message) <= keptBytes:
		a.messages = append(a.messages, message...)
	default:
		a.keep = nil
	}
	return heard
}

// ready makes a whole answer of messages.
func (s *shortcuts) ready(messages []byte) []byte {
	return slices.Concat(messages, encode(&pgproto3.ReadyForQuery{TxStatus: s.status}))
}

func completed(tag string) []byte { return encode(&pgproto3.CommandComplete{CommandTag: []byte(tag)}) }

var selectedOne = encode(
	&pgproto3.RowDescription{Fields: []pgproto3.FieldDescription{{Name: []byte("?column?"), DataTypeOID: pgtype.TextOID}}},
	&pgproto3.DataRow{Values: [][]byte{[]byte("1")}},
	&pgproto3.CommandComplete{CommandTag: []byte("SELECT 1")})

func encode(messages ...pgproto3.Message) (encoded []byte) {
	for _, message := range messages {
		encoded, _ = message.Encode(encoded) // only a gigabyte is too long
	}
	return encoded
}
