package loader

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
)

// sideBySide is the number of histories that share a database, a lake and each sync, most of whose cost is fixed.
const sideBySide = 20

// TestModel runs generated histories as cases. A failure prints the smallest case file that fails, which belongs in
// testdata/cases.
func TestModel(t *testing.T) {
	var mu sync.Mutex
	cuts := map[modelShape]cutCounts{}
	// This is asked of all plays together, because one that is being shrunk may have no cut.
	t.Cleanup(func() {
		for shape, counts := range cuts {
			t.Logf("cuts with %+v: %v", shape, counts)
			early := shape.binary && !shape.iceberg // a published time is sent as text
			wanted := map[cutPlace]bool{inTransaction: true, inPrepared: true, syncInPrepared: !shape.shaped, inEarly: early}
			for place := range wanted {
				if wanted[place] && counts[place] == 0 && !t.Failed() {
					t.Errorf("with %+v there was no cut of the kind %q", shape, place)
				}
			}
		}
	})
	checkModel(t, func(t *testing.T, d *dice, seed int) {
		shape := shapeOf(seed)
		played := playModel(t, d, shape, newCaseSource, backendOf(seed))
		if played == nil {
			return
		}
		mu.Lock()
		defer mu.Unlock()
		played.source.watch.total.add(cuts[shape])
		cuts[shape] = played.source.watch.total
	})
}

func TestModelWithoutSlot(t *testing.T) {
	t.Parallel()
	histories := fromEnvironment(t, "LAKEFERRY_NO_SLOT_HISTORIES", fromEnvironment(t, "LAKEFERRY_MODEL_HISTORIES", 60))
	checkHistories(t, histories, func(t *testing.T, d *dice, seed int) {
		playModel(t, d, shapeOf(seed), withoutSlots(t), backendOf(seed+2))
	})
}

// playModel returns nil for a play without any table, which shrinking tries and a sync would refuse.
func playModel(t *testing.T, d *dice, shape modelShape, newSource sourceKind, place backend) *caseRun {
	epochs := drawEpochs(d, shape, fromEnvironment(t, "LAKEFERRY_MODEL_WIDTH", sideBySide))
	if len(epochs) == 0 {
		return nil
	}
	text := asCase(epochs, shape)
	d.play.transcript.WriteString(text)
	steps := parseCase(text)
	kind := lakeKind(place.open)
	if shape.iceberg {
		kind = published(kind)
	}
	return runCase(t, newSource(t, steps), kind, steps, 0)
}

// modelShape says what kind of pipeline a seed has.
type modelShape struct {
	// shaped gives the tables settings, and has verify compare them.
	shaped  bool
	standby bool
	// binary leaves out what has no binary decoder. One such column has all changes sent as text, and none decoded early.
	binary bool
	// iceberg has all tables published, and read by another engine.
	iceberg bool
}

// shapeOf goes by periods that meet every backend, and each other.
func shapeOf(seed int) modelShape {
	return modelShape{
		shaped: seed%10 == 2, standby: seed%7 == 3, binary: seed%4 >= 2,
		iceberg: seed%5 == 1 || seed%20 == 12 || os.Getenv("LAKEFERRY_ICEBERG_ENGINE") != "",
	}
}

// epoch is what all histories do up to one of the syncs that they share. Each field is a piece of a case file.
type epoch struct {
	statements, settings string
	// decisions ends the transactions that the statements have prepared, unless they are to outlast the sync.
	decisions string
	// expectations and afterwards hold the directives that follow the sync.
	expectations, afterwards string
}

func drawEpochs(d *dice, shape modelShape, histories int) []epoch {
	// The last one only ends the transactions that are still prepared, if there are any.
	epochs := make([]epoch, 5)
	// DDL on any table holds all changes back for the last commit, so only an epoch without it commits along the way.
	plain := 1 + d.below(len(epochs)-2)
	for n := range epochs {
		e := &epochs[n]
		windows := 1 + d.below(3)
		if n == plain {
			windows += 3 // so that every history has cuts
		}
		e.settings = fmt.Sprintf("-- @set batch-bytes %d\n-- @set windows %d\n-- @set range-bytes %d\n-- @set compact %t\n",
			pick(d, []int{1500, 6000, 20000, 1 << 20}), windows, pick(d, []int{8192, 1 << 20}), !d.oneIn(3))
		e.settings += fmt.Sprintf("-- @set decoders %d\n-- @set commit-often %t\n", 1+d.below(3), d.oneIn(2))
		if maintenance := pick(d, []string{"", "-- @maintain\n", "-- @maintain expire\n"}); maintenance != "" {
			d.part("maintain", func() { e.afterwards = maintenance })
		}
	}
	// Shrinking can leave out five histories in one play.
	for first := 0; first < histories; first += 5 {
		d.part("histories", func() {
			for i := first; i < first+5; i++ {
				d.part("history", func() { drawHistory(&historyWriter{dice: d, shape: shape, schema: fmt.Sprint("h", i)}, epochs, plain) })
			}
		})
	}
	return slices.DeleteFunc(epochs, func(e epoch) bool { return e.statements == "" })
}

// drawHistory adds one history to the epochs. The one that plain numbers gets no DDL.
func drawHistory(h *historyWriter, epochs []epoch, plain int) {
	for n := range len(epochs) - 1 {
		e := &epochs[n]
		h.sql = nil
		h.say("set search_path = %s", h.schema)
		decision := ""
		if n == 0 {
			h.begin()
		} else {
			h.live(n != plain)
			decision = h.leavePrepared(n != plain)
		}
		// The standby's publication names no table, so it has them copied after some DDL that is otherwise harmless.
		if n > 0 && h.merges() && (!h.shape.standby || h.harmless == 0) {
			e.expectations += fmt.Sprintf("-- @table %s.%s merged|unchanged\n", h.schema, h.table.name)
		}
		e.statements += strings.Join(h.sql, "\n") + "\n"
		// A copy, and so verify too, would wait for a transaction that is still prepared.
		if n == plain && !h.shape.shaped && !h.oneIn(3) {
			epochs[n+1].statements += decision
		} else {
			e.decisions += decision
		}
	}
}

// asCase writes a case file.
func asCase(epochs []epoch, shape modelShape) string {
	server := "-- @server own\n"
	if shape.standby {
		server = "-- @server standby\n-- @postgres 16-\n"
	}
	text := "-- A generated history.\n" + server + "-- @tolerate 23\n"
	for _, e := range epochs {
		check := "-- @sync\n" + e.expectations
		if shape.shaped {
			check = "-- @sync shaped\n"
		}
		text += e.statements + e.decisions + e.settings + check + e.afterwards
	}
	return text
}
