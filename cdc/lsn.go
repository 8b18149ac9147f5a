package cdc

import "fmt"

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
