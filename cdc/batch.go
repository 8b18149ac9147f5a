package cdc

import (
	"fmt"
	"time"
)

// Batch is the net effect of a run of changes, taken as of the end of the batch before it. Its memory is outside Go's
// heap, so it must be released.
type Batch struct {
	// Tables holds the tables that changed.
	Tables []*Changes
	// End is the position after the batch's last transaction, which the consumer confirms. It is 0 if the batch ends
	// inside a transaction. The consumer then applies it and those that follow, in order, and commits only after one
	// that has an End.
	End LSN
	// Last is the latest transaction up to End that changed a published table. It is zero if the feed has met none.
	Last Commit

	arena arena
}

// Release frees the batch's memory. Its Changes and their readers must not be used afterwards, but records that were
// retained may. A second call does nothing.
func (b *Batch) Release() { b.arena.release() }

// Commit identifies a transaction so closely that no other history of the log has its like.
type Commit struct {
	// At is where the commit record starts.
	At LSN `json:"at"`
	// Time is in microseconds since 2000.
	Time int64 `json:"time"`
}

var postgresEpoch = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

// Clock returns the commit's time.
func (c Commit) Clock() time.Time { return time.UnixMicro(postgresEpoch.UnixMicro() + c.Time).UTC() }

// Visible returns the first position at which the transaction's changes count as made.
func (c Commit) Visible() LSN { return c.At + 1 }

// LSN is a position in the source's write-ahead log. As the position of a consumer, a slot or a snapshot, it includes
// exactly the transactions whose commit record starts before it.
type LSN uint64

// String formats the position as Postgres does.
func (l LSN) String() string { return fmt.Sprintf("%X/%X", uint64(l)>>32, uint64(l)&0xFFFFFFFF) }

// MarshalText formats the position as Postgres does.
func (l LSN) MarshalText() ([]byte, error) { return []byte(l.String()), nil }

// UnmarshalText parses a position as Postgres formats it.
func (l *LSN) UnmarshalText(text []byte) error {
	var high, low uint32
	if _, err := fmt.Sscanf(string(text), "%X/%X", &high, &low); err != nil {
		return fmt.Errorf("parse position %q: %w", text, err)
	}
	*l = LSN(high)<<32 | LSN(low)
	return nil
}
