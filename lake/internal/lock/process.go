package lock

import (
	"cmp"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// State says who holds a lock and who waits for it.
type State struct {
	// Holder is nil if the lock is free.
	Holder  *Process
	Waiters []Process
}

// Process is a process that holds a lock or waits for it. Of one that has left no note, little or nothing is known.
type Process struct {
	// Work is what it does, such as "pipeline shop" or "maintain".
	Work string
	Host string
	PID  int
	// Backend is the pid of its session, if the lock is in Postgres.
	Backend int
	// Since is when it got the lock, or began to wait. Progress is when a holder was last seen to get on.
	Since, Progress time.Time
}

func self(work string) Process {
	return Process{Work: work, Host: hostname(), PID: os.Getpid(), Since: time.Now()}
}

func hostname() string {
	name, _ := os.Hostname() // a note without it is still of use
	name, _, _ = strings.Cut(strings.ReplaceAll(name, " ", "-"), ".")
	return cmp.Or(name, "unknown")
}

// notePrefix starts every note.
const notePrefix = "lakeferry"

// Note returns the process as one line. Postgres keeps 63 bytes of it, so it is terse, and ends with what matters least.
func (p Process) Note() string {
	progress := "-"
	if !p.Progress.IsZero() {
		progress = strconv.FormatInt(p.Progress.Unix()-p.Since.Unix(), 36)
	}
	return fmt.Sprintf("%s %s %s %d %s %s", notePrefix, strconv.FormatInt(p.Since.Unix(), 36), progress, p.PID, p.Host, p.Work)
}

// ParseNote reads a note, and reports whether it is one.
func ParseNote(note string) (Process, bool) {
	fields := strings.FieldsFunc(note, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
	if len(fields) < 5 || fields[0] != notePrefix {
		return Process{}, false
	}
	since, sinceErr := strconv.ParseInt(fields[1], 36, 40)
	pid, pidErr := strconv.Atoi(fields[3])
	if sinceErr != nil || pidErr != nil {
		return Process{}, false
	}
	p := Process{Work: strings.Join(fields[5:], " "), Host: fields[4], PID: pid, Since: time.Unix(since, 0).UTC()}
	if seconds, err := strconv.ParseInt(fields[2], 36, 32); err == nil {
		p.Progress = p.Since.Add(time.Duration(seconds) * time.Second)
	}
	return p, true
}

// Cut ends the Work of a process whose note was too long for its place.
const Cut = "..."

// String names the process for a message.
func (p Process) String() string {
	var details []string
	if p.PID != 0 {
		details = append(details, fmt.Sprintf("pid %d on %s", p.PID, p.Host))
	}
	if p.Backend != 0 {
		details = append(details, fmt.Sprintf("catalog session %d", p.Backend))
	}
	name := cmp.Or(p.Work, "another process")
	if len(details) == 0 {
		return name
	}
	return name + " (" + strings.Join(details, ", ") + ")"
}

// Remedy says how to get the lock away from a holder that is stuck.
func (p Process) Remedy() string {
	remedy := "resume or end the process that holds it"
	if p.PID != 0 {
		remedy = fmt.Sprintf("resume or end process %d on %s", p.PID, p.Host)
	}
	if p.Backend != 0 {
		remedy += fmt.Sprintf(", or run SELECT pg_terminate_backend(%d) at the catalog", p.Backend)
	}
	return remedy
}

// since falls back on a time at which the process is known to have held the lock.
func (p Process) since(atLatest time.Time) string {
	if p.Since.IsZero() {
		return atLatest.UTC().Format(time.RFC3339) + " or earlier"
	}
	return p.Since.UTC().Format(time.RFC3339)
}
