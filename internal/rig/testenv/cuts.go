package testenv

import (
	"context"
	"regexp"
	"strconv"
	"sync"

	"github.com/jackc/pgx/v5"
)

// Cuts holds the positions at which the stretches of forks have ended. It takes them from the queries on their way to the
// source, so that it need not trust a run's own account, and also knows of runs that were killed.
type Cuts struct {
	mu   sync.Mutex
	ends []uint64
}

// forkPeek matches a call of the peek function on a temporary copy of a pipeline's slot.
var forkPeek = regexp.MustCompile(`peek_binary_changes\('lakeferry_\w+_t[a-z2-7]{6}', '([0-9A-F]+)/([0-9A-F]+)'`)

// WatchCuts returns the URL through which a pipeline must reach its source for its cuts to be seen.
func WatchCuts(t T, source string) (*Cuts, string) {
	t.Helper()
	c := &Cuts{}
	proxy, through := ProxyURL(t, source)
	proxy.Intercept(func(m Message) Verdict {
		if m.ToServer {
			c.note(m.Data)
		}
		return Pass
	})
	return c, through
}

func (c *Cuts) note(query []byte) {
	match := forkPeek.FindSubmatch(query)
	if match == nil {
		return
	}
	high, _ := strconv.ParseUint(string(match[1]), 16, 32) // The pattern has only digits.
	low, _ := strconv.ParseUint(string(match[2]), 16, 32)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ends = append(c.ends, high<<32|low)
}

// Span is a part of a source's log.
type Span struct{ From, To uint64 }

// Count returns the number of spans that have a cut inside them. One at either end does not count.
func (c *Cuts) Count(spans []Span) (cut int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, span := range spans {
		for _, end := range c.ends {
			if span.From < end && end < span.To {
				cut++
				break
			}
		}
	}
	return cut
}

// LogEnd returns the position at which a primary will write next.
func LogEnd(t T, conn *pgx.Conn) (position uint64) {
	t.Helper()
	if err := conn.QueryRow(context.Background(), "SELECT pg_current_wal_insert_lsn() - '0/0'").Scan(&position); err != nil {
		t.Fatalf("%v", err)
	}
	return position
}

var earlyStart = regexp.MustCompile(`"started early"=[1-9]`)

// EarlyStarts counts the catch-ups in a text log that have taken over stretches from before their lake was open.
func EarlyStarts(log string) int { return len(earlyStart.FindAllString(log, -1)) }
