package source

import "testing"

func TestAHorizonFollowsOnlyWhatItsXminsCanTell(t *testing.T) {
	earlier := Horizon{Life: "a", Logged: 100, Xmin: 1<<32 - 5, Xmax: 1<<32 + 10, Running: []uint32{7, 1<<32 - 5}}
	for later, want := range map[*Horizon]bool{
		{Life: "a", Logged: 100, Xmax: earlier.Xmax}:         true,
		{Life: "b", Logged: 100, Xmax: earlier.Xmax}:         false,
		{Life: "a", Logged: 99, Xmax: earlier.Xmax}:          false,
		{Life: "a", Logged: 100, Xmax: earlier.Xmin - 1}:     false,
		{Life: "a", Logged: 100, Xmax: earlier.Xmax + 1<<32}: false,
	} {
		if later.Follows(earlier) != want {
			t.Errorf("%+v follows: %t", *later, !want)
		}
	}
	for xid, want := range map[uint32]bool{1<<32 - 6: false, 1<<32 - 5: false, 1<<32 - 4: true, 7: false, 9: true, 10: false} {
		if earlier.Overtook(xid) != want {
			t.Errorf("transaction %d has overtaken: %t", xid, !want)
		}
	}
}
