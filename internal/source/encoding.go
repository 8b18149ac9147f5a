package source

import (
	"context"
	"sync"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/internal/pg"
)

// Encoding converts a database's text to UTF-8.
//
// Postgres could convert it, but one byte without a UTF-8 form would then fail a whole copy, and block the slot for
// ever. So values are read as they are stored. Postgres is asked once for each character, which keeps its mapping.
type Encoding struct {
	source *Source
	name   string
	// checked is set if a UTF-8 database can print invalid bytes, as Postgres 14 does for the type "char".
	checked bool

	mu    sync.Mutex
	known map[string]string // a character's bytes to its UTF-8 form, which is "" if it has none
	conn  *pgx.Conn
}

// Encoding returns the converter for a server's encoding. It must be closed.
func (s *Source) Encoding(server Server) *Encoding {
	return &Encoding{source: s, name: server.Encoding, checked: server.Version < 15, known: map[string]string{}}
}

// EncodingOf is Encoding for the server of a session.
func (s *Source) EncodingOf(ctx context.Context, conn *pgx.Conn) (*Encoding, error) {
	var server Server
	err := conn.QueryRow(ctx, "SELECT current_setting('server_encoding'), current_setting('server_version_num')::int / 10000").
		Scan(&server.Encoding, &server.Version)
	return s.Encoding(server), pg.Explain(err, "ask for the database's encoding")
}

// Name is the client_encoding under which values arrive as they are stored.
func (e *Encoding) Name() string { return e.name }

// Options returns the options with which arrowconv reads such values, for as long as ctx lasts.
// Each goroutine needs its own.
func (e *Encoding) Options(ctx context.Context) arrowconv.Options {
	switch {
	case e.name == "UTF8" && !e.checked:
		return arrowconv.Options{}
	case e.name == "UTF8", e.name == "SQL_ASCII": // bytes of no declared encoding, which count as text where they are UTF-8
		return arrowconv.Options{Convert: validPrefix}
	}
	seen := map[string]string{}
	return arrowconv.Options{Width: e.width, Convert: func(dst, src []byte) ([]byte, int, error) {
		n := 0
		for n < len(src) {
			if src[n] < utf8.RuneSelf {
				dst = append(dst, src[n])
				n++
				continue
			}
			char := src[n:min(n+e.width(src[n]), len(src))]
			text, ok := seen[string(char)]
			if !ok {
				var err error
				if text, err = e.lookUp(ctx, char); err != nil {
					return dst, n, err
				}
				seen[string(char)] = text
			}
			if text == "" {
				break
			}
			dst = append(dst, text...)
			n += len(char)
		}
		return dst, n, nil
	}}
}

func validPrefix(dst, src []byte) ([]byte, int, error) {
	n := 0
	for n < len(src) {
		r, size := utf8.DecodeRune(src[n:])
		if r == utf8.RuneError && size == 1 {
			break
		}
		n += size
	}
	return append(dst, src[:n]...), n, nil
}

// width returns the length of the character that starts with a byte beyond ASCII.
func (e *Encoding) width(first byte) int {
	const shift2, shift3 = 0x8e, 0x8f
	switch e.name {
	case "EUC_CN", "EUC_JP", "EUC_JIS_2004", "EUC_KR", "EUC_TW":
		switch {
		case first == shift2 && e.name == "EUC_TW":
			return 4
		case first == shift3 && e.name != "EUC_CN":
			return 3
		}
		return 2
	}
	return 1
}

func (e *Encoding) lookUp(ctx context.Context, char []byte) (string, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if text, ok := e.known[string(char)]; ok {
		return text, nil
	}
	if e.conn == nil || e.conn.IsClosed() {
		var err error
		if e.conn, err = e.source.Connect(ctx); err != nil {
			return "", err
		}
	}
	var text []byte
	err := e.conn.QueryRow(ctx, "SELECT convert($1, $2, 'UTF8')", char, e.name).Scan(&text)
	if code := pg.Code(err); err != nil && code != pg.Untranslatable && code != pg.InvalidBytes {
		return "", pg.Explain(err, "convert text from "+e.name)
	}
	e.known[string(char)] = string(text)
	return string(text), nil
}

// Close ends the converter's session, if it has needed one.
func (e *Encoding) Close(ctx context.Context) {
	if e.conn != nil {
		Close(ctx, e.conn.PgConn())
	}
}
