package loader

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// sideBySide is the number of histories that share a database, a lake and each sync, most of whose cost is fixed.
const sideBySide = 20

// TestModel runs generated histories as cases. LAKEFERRY_MODEL_HISTORIES says how many, and LAKEFERRY_MODEL_SEED with
// which seed the first group starts. A failure prints a case file, which belongs in testdata/cases.
func TestModel(t *testing.T) {
	histories, first := fromEnvironment(t, "LAKEFERRY_MODEL_HISTORIES", 60), fromEnvironment(t, "LAKEFERRY_MODEL_SEED", 1)
	for seed := first; (seed-first)*sideBySide < histories; seed++ {
		t.Run(fmt.Sprint("seed-", seed), func(t *testing.T) {
			t.Parallel()
			g := rapid.Custom(drawGroup).Example(seed)
			shaped := seed%10 == 2
			place := venueOf(seed)
			t.Logf("%+v", place)
			if runGenerated(t, "all", place, g.asCase(0, sideBySide, shaped)) {
				return
			}
			for i := range sideBySide {
				runGenerated(t, fmt.Sprint("only-h", i), place, g.asCase(i, i+1, shaped))
			}
		})
	}
}

func fromEnvironment(t *testing.T, name string, fallback int) int {
	text := os.Getenv(name)
	if text == "" {
		return fallback
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 {
		t.Fatalf("%s is %q, which is no positive number", name, text)
	}
	return n
}

func runGenerated(t *testing.T, name string, place venue, text string) (passed bool) {
	return t.Run(name, func(t *testing.T) {
		t.Cleanup(func() {
			if t.Failed() {
				t.Logf("as a case file:\n%s", text)
			}
		})
		runCase(t, place.open, parseCase(text), 0)
	})
}

// group is several histories, cut at the syncs that they share.
type group []epoch

type epoch struct {
	settings string
	// afterwards holds the directives that follow the sync.
	afterwards string
	// statements and expectations hold a part of a case for each history.
	statements, expectations []string
}

func drawGroup(t *rapid.T) group {
	d := dice{t}
	histories := make([]*history, sideBySide)
	for i := range histories {
		histories[i] = &history{dice: d, schema: fmt.Sprint("h", i)}
	}
	g := make(group, 4)
	// DDL on any table holds all changes back for the last commit, so only an epoch without it commits along the way.
	plain := 1 + d.below(len(g)-1)
	for n := range g {
		e := &g[n]
		e.settings = fmt.Sprintf("-- @set batch-bytes %d\n-- @set windows %d\n-- @set range-bytes %d\n",
			pick(d, []int{1500, 6000, 20000, 1 << 20}), 1+d.below(3), pick(d, []int{8192, 1 << 20}))
		e.settings += fmt.Sprintf("-- @set compact %t\n", !d.oneIn(3))
		e.afterwards = pick(d, []string{"", "-- @maintain\n", "-- @maintain expire\n"})
		for _, h := range histories {
			h.sql = nil
			h.say("set search_path = %s", h.schema)
			expectation := ""
			if n == 0 {
				h.begin()
			} else if h.live(n != plain) {
				expectation = fmt.Sprintf("-- @table %s.%s merged|unchanged\n", h.schema, h.table.name)
			}
			e.statements, e.expectations = append(e.statements, strings.Join(h.sql, "\n")+"\n"), append(e.expectations, expectation)
		}
	}
	return g
}

// asCase writes a range of the histories as a case file, for plain mirrors or for shaped ones.
func (g group) asCase(first, end int, shaped bool) string {
	text := "-- A generated history.\n-- @tolerate 23\n"
	for _, e := range g {
		if text += strings.Join(e.statements[first:end], "") + e.settings; shaped {
			text += "-- @sync shaped\n"
		} else {
			text += "-- @sync\n" + strings.Join(e.expectations[first:end], "")
		}
		text += e.afterwards
	}
	return text
}
