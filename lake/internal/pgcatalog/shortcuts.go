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
//   - With a scan go the others of its series. And since DuckLake asks the same questions of one table after another, with the
//     first go those that followed it for the last table. They are one request, so the client gets the error of any.
//   - The tables of a new catalog are made with one request.
//   - The columns of one of DuckLake's queries are asked for once, whichever table it is about.
type shortcuts struct {
	// status is that of the transaction, as the client was last told.
	status byte
	// owed holds the answers that the server has yet to end, in order.
	owed []answer

	// reads is nil unless the transaction has only read.
	reads *reads
	// outgrown is set once an answer was too large to keep. Asking ahead could then have it sent twice.
	outgrown bool
	founding founding

	// unsynced holds the messages of the extended protocol since the last Sync.
	unsynced []byte
	// descriptions holds the answers to Describe by the pattern of a query, and parsed is the pattern of the last Parse.
	descriptions map[string][]byte
	parsed       string
}

// answer is the server's side of one request, up to ReadyForQuery, or of a statement that leads one.
type answer struct {
	// leading is set for a statement that was put before the client's own. Its answer ends with CommandComplete.
	leading bool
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

// poolCheck is what DuckDB's pool asks before it hands out a connection. It replaces one that fails.
const poolCheck = "SELECT 1"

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
	if s.status == inTransaction {
		if known := s.founding.answer(text); known != nil {
			s.reads = nil
			return nil, s.ready(known)
		}
	}
	switch {
	case s.status == idle && text == poolCheck:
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
	if held := s.founding.statements; len(held) > 0 {
		for range held {
			s.owed = append(s.owed, answer{leading: true, unheard: true})
		}
		message = together(append(held, text))
		s.founding = founding{}
	}
	s.owed = append(s.owed, answer{})
	return message, nil
}

func together(statements []string) []byte {
	return encode(&pgproto3.Query{String: strings.Join(statements, "\n;")})
}

// onlyReads knows how DuckDB scans a table, and looksUp how it finds its columns.
func onlyReads(query string) bool { return strings.HasPrefix(query, "COPY (SELECT ") || looksUp(query) }

func looksUp(query string) bool {
	return strings.HasPrefix(query, "\nSELECT pg_namespace.oid AS namespace_id, relname,")
}

func (s *shortcuts) read(query string) (toServer, toClient []byte) {
	query, ask := s.reads.take(query)
	if len(ask) == 0 {
		return nil, s.ready(s.reads.answers[query])
	}
	if s.outgrown {
		ask = []string{query}
	}
	// The client's own query goes last, so that all answers are here when it asks again.
	for _, text := range ask {
		s.owed = append(s.owed, answer{leading: text != query, unheard: text != query, keep: s.reads.keeper(text)})
	}
	return together(ask), nil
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
	// An error ends the whole request.
	for message[0] == 'E' && s.owed[0].leading {
		s.owed = s.owed[1:]
	}
	a := &s.owed[0]
	heard = !a.unheard
	switch {
	case message[0] == 'Z':
		if heard {
			s.status = message[len(message)-1]
		}
		s.endAnswer()
	case message[0] == 'C' && a.leading:
		a.messages = append(a.messages, message...)
		s.endAnswer()
	case message[0] == 'E':
		a.keep = nil
		s.reads = nil
	case a.keep == nil:
	case len(a.messages)+len(message) <= keptBytes:
		a.messages = append(a.messages, message...)
	default:
		a.keep = nil
		s.outgrown = true
	}
	return heard
}

func (s *shortcuts) endAnswer() {
	if a := s.owed[0]; a.keep != nil {
		a.keep(a.messages)
	}
	s.owed = s.owed[1:]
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
