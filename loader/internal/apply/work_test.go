package apply

import "testing"

type fullTarget struct{ target }

func (fullTarget) full() bool { return true }

func TestCrowded(t *testing.T) {
	for _, c := range []struct {
		name    string
		room    int64
		staged  target
		crowded bool
	}{
		{"with most of the room left", 700, &mirror{}, false},
		{"with a third of the room taken", 590, &mirror{}, true},
		{"with all that one DELETE can take", 900, fullTarget{}, true},
	} {
		w := &Work{tables: map[uint32]*Pending{1: {targets: []target{c.staged}}}, roomBefore: 900, room: func() int64 { return c.room }}
		if w.Crowded() != c.crowded {
			t.Errorf("%s, Crowded is %t", c.name, !c.crowded)
		}
	}
}
