package pgcatalog

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"
)

// session carries the messages of one connection. The client sends a request only when the last one is answered.
type session struct {
	relay          *Relay
	client, server net.Conn

	mu        sync.Mutex
	shortcuts *shortcuts
	// awaited is set while the client waits for the server's reply, and committing if that is the reply to a COMMIT.
	awaited, committing bool
	// lastReply is when the server last sent a message.
	lastReply time.Time
	// failure is the first thing that went wrong. No request is sent after it.
	failure error
}

// carry returns when either side has gone. The client has been sent whole messages only.
func (s *session) carry() error {
	var requests sync.WaitGroup
	requests.Go(func() { s.fail(pump(s.client, s.server, s.request)) })
	s.fail(pump(s, s.client, s.reply))
	_ = s.client.SetReadDeadline(time.Now()) // which ends the other pump
	requests.Wait()
	if s.awaited {
		s.relay.failed(s.committing)
	}
	return s.failure
}

func (s *session) fail(err error) {
	s.mu.Lock()
	switch {
	case s.failure != nil:
	case errors.Is(err, os.ErrDeadlineExceeded):
		s.failure = fmt.Errorf("%s gave no answer for %s", s.relay.catalog.address, s.relay.catalog.stall)
		s.relay.noteSilence(s.failure)
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		s.failure = fmt.Errorf("%s closed the connection", s.relay.catalog.address)
	default:
		s.failure = err
	}
	s.mu.Unlock()
	_ = s.server.Close() // it may be closed already
}

// Read reads from the server, which has the stall timeout for each sign of life while it owes a reply.
func (s *session) Read(p []byte) (int, error) {
	s.mu.Lock()
	err := s.renewDeadline()
	s.mu.Unlock()
	if err != nil {
		return 0, err
	}
	return s.server.Read(p)
}

func (s *session) renewDeadline() error {
	if !s.awaited {
		return s.server.SetDeadline(time.Time{})
	}
	return s.server.SetDeadline(time.Now().Add(s.relay.catalog.stall))
}

// request returns what the server is to get for a message, and answers it if that needs no server.
func (s *session) request(message []byte) ([]byte, error) {
	toServer, toClient, err := s.route(message)
	if err == nil && toClient != nil {
		_, err = s.client.Write(toClient)
	}
	return toServer, err
}

func (s *session) route(message []byte) (toServer, toClient []byte, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := errors.Join(s.failure, s.relay.recentSilence()); err != nil {
		return nil, nil, err
	}
	kind := message[0]
	if kind == 'Q' && s.shortcuts.status == idle && string(message[header:]) == poolCheck+"\x00" && s.relay.catalog.isStale(s.lastReply) {
		return nil, nil, errors.New("the connection has been idle for too long")
	}
	if kind == 'Q' {
		s.committing = s.committing || bytes.HasSuffix(bytes.Trim(message[header:], "\x00; \n\t"), []byte("COMMIT"))
		message = s.relay.deletes.extend(message)
	}
	toServer, toClient = s.shortcuts.request(message)
	if toClient != nil {
		s.awaited = false
		s.committing = false
	} else if kind != 'X' { // Terminate has no reply
		s.awaited = true
	}
	return toServer, toClient, s.renewDeadline()
}

// reply returns what the client is to get for a message.
func (s *session) reply(message []byte) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastReply = time.Now()
	heard := s.shortcuts.reply(message)
	switch kind := message[0]; {
	case kind == 'E': // ErrorResponse. A commit can land before the error, as when the server stops while it waits for a standby.
		var refusal pgproto3.ErrorResponse
		if err := refusal.Decode(message[header:]); err != nil {
			return nil, err
		}
		if !heard || s.committing || refusal.SeverityUnlocalized == "FATAL" || refusal.SeverityUnlocalized == "PANIC" {
			return nil, fmt.Errorf("%s says: %s", s.relay.catalog.address, refusal.Message)
		}
		refusal.Message = stamp(refusal.Code, refusal.Message)
		return refusal.Encode(nil)
	case !heard:
		return nil, nil
	case kind == 'Z': // ReadyForQuery
		s.awaited = false
		s.committing = false
		s.relay.answered()
	case kind == 'G': // CopyInResponse
		s.awaited = false
	}
	return message, nil
}

// header is the size of a message's kind and length.
const header = 5

// pump shows each message to inspect and passes on what that returns, until one of those fails.
func pump(from io.Reader, to io.Writer, inspect func(message []byte) ([]byte, error)) error {
	const limit = 1 << 30
	reader := bufio.NewReaderSize(from, 32<<10)
	var pending []byte
	for {
		start, err := reader.Peek(header)
		if err != nil {
			return err
		}
		at := len(pending)
		size := 1 + int(binary.BigEndian.Uint32(start[1:]))
		if size < header || size > limit {
			return errors.New("a message is not of Postgres's protocol")
		}
		pending = slices.Grow(pending, size)[:at+size]
		if _, err := io.ReadFull(reader, pending[at:]); err != nil {
			return err
		}
		kind := pending[at]
		passed, err := inspect(pending[at:])
		if err != nil {
			return err
		}
		pending = append(pending[:at], passed...)
		// ReadyForQuery never waits: the client must not miss a success that inspect has seen.
		if len(pending) > 0 && (kind == 'Z' || reader.Buffered() < header || len(pending) >= reader.Size()) {
			if _, err := to.Write(pending); err != nil {
				return err
			}
			pending = pending[:0]
		}
	}
}

// DuckDB passes on only the text of a server's error, in the server's language and among excerpts of statements that
// hold users' values. So the relay starts each message with its SQLSTATE, under a word that no value can hold.
var (
	stampWord = rand.Text()
	stamps    = regexp.MustCompile(`\[` + stampWord + ` (\w{5})\] `)
)

// Lost is the SQLSTATE of the errors that the relay itself sends to DuckDB.
const Lost = "08006"

func stamp(code, message string) string { return "[" + stampWord + " " + code + "] " + message }

// Refusal finds the error of the server or the relay in the text of one of DuckDB's. It returns the SQLSTATE and the
// text that follows, or two empty strings.
func Refusal(text string) (code, message string) {
	at := stamps.FindStringSubmatchIndex(text)
	if at == nil {
		return "", ""
	}
	return text[at[2]:at[3]], Unstamp(text[at[1]:])
}

// Unstamp removes what the relay has added for Refusal.
func Unstamp(text string) string { return stamps.ReplaceAllString(text, "") }
