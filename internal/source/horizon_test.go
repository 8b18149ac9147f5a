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

func TestOnlyBuiltIn(t *testing.T) {
	for filter, want := range map[string]bool{
		"": true, `lower("a.b") LIKE '%.com' AND n - 1 BETWEEN .5 AND 1.5`: true,
		`app . "f"(n)`: false, "n OPERATOR(app.=) 1": false, "n > 0 /*'*/ AND app.f(n) /*'*/": false, "s = $$'$$ AND app.f('')": false,
		"n > 0 --'\n AND app.f('')": false,
	} {
		if OnlyBuiltIn(filter) != want {
			t.Errorf("%q has only built-in names: %t", filter, !want)
		}
	}
}
