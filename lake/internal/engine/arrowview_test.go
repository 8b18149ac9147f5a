package engine

import "testing"

func TestAnotherDriverLayoutIsRefused(t *testing.T) {
	for _, conn := range []any{new(struct{}), new(struct{ conn struct{ Ptr uintptr } })} {
		if _, err := connectionHandle(conn); err == nil {
			t.Errorf("took a handle from %T", conn)
		}
	}
}
