package loader

import (
	"fmt"
	"strings"
	"testing"
)

// sideBySide is the number of histories that share a database, a lake and each sync, most of whose cost is fixed.
const sideBySide = 20

// TestModel runs generated histories as cases. A failure prints the smallest case file that fails, which belongs in
// testdata/cases.
func TestModel(t *testing.T) {
	checkModel(t, func(t *testing.T, d *dice, seed int) {
		epochs := drawEpochs(d, fromEnvironment(t, "LAKEFERRY_MODEL_WIDTH", sideBySide))
		// Shrinking also tries a play without any table, which a sync would refuse.
		if epochs[0].statements == "" {
			return
		}
		text := asCase(epochs, seed%10 == 2)
		d.play.transcript.WriteString(text)
		runCase(t, backendOf(seed).open, parseCase(text), 0)
	})
}

// epoch is what all histories do up to one of the syncs that they share. Each field is a piece of a case file.
type epoch struct {
	statements, settings string
	// expectations and afterwards hold the directives that follow the sync.
	expectations, afterwards string
}

func drawEpochs(d *dice, histories int) []epoch {
	epochs := make([]epoch, 4)
	// DDL on any table holds all changes back for the last commit, so only an epoch without it commits along the way.
	plain := 1 + d.below(len(epochs)-1)
	for n := range epochs {
		e := &epochs[n]
		e.settings = fmt.Sprintf("-- @set batch-bytes %d\n-- @set windows %d\n-- @set range-bytes %d\n-- @set compact %t\n",
			pick(d, []int{1500, 6000, 20000, 1 << 20}), 1+d.below(3), pick(d, []int{8192, 1 << 20}), !d.oneIn(3))
		e.settings += fmt.Sprintf("-- @set decoders %d\n-- @set commit-often %t\n", 1+d.below(3), d.oneIn(2))
		if maintenance := pick(d, []string{"", "-- @maintain\n", "-- @maintain expire\n"}); maintenance != "" {
			d.part("maintain", func() { e.afterwards = maintenance })
		}
	}
	// Shrinking can leave out five histories in one play.
	for first := 0; first < histories; first += 5 {
		d.part("histories", func() {
			for i := first; i < first+5; i++ {
				d.part("history", func() { drawHistory(&historyWriter{dice: d, schema: fmt.Sprint("h", i)}, epochs, plain) })
			}
		})
	}
	return epochs
}

// drawHistory adds one history to the epochs. The one that plain numbers gets no DDL.
func drawHistory(h *historyWriter, epochs []epoch, plain int) {
	for n := range epochs {
		h.sql = nil
		h.say("set search_path = %s", h.schema)
		if n == 0 {
			h.begin()
		} else if h.live(n != plain) {
			epochs[n].expectations += fmt.Sprintf("-- @table %s.%s merged|unchanged\n", h.schema, h.table.name)
		}
		epochs[n].statements += strings.Join(h.sql, "\n") + "\n"
	}
}

// asCase writes a case file, for plain mirrors or for shaped ones.
func asCase(epochs []epoch, shaped bool) string {
	text := "-- A generated history.\n-- @tolerate 23\n"
	for _, e := range epochs {
		sync := "-- @sync\n" + e.expectations
		if shaped {
			sync = "-- @sync shaped\n"
		}
		text += e.statements + e.settings + sync + e.afterwards
	}
	return text
}
