package loader

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cespare/xxhash/v2"
	"pgregory.net/rapid"
)

// These defaults suit histories that take seconds to play. A failure is repeated by its seed, so it needs no file.
func init() {
	for name, value := range map[string]string{"rapid.shrinktime": "5m", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
}

// dice makes a generator's random choices. It draws evenly, whereas rapid's ranges favour their ends, which would starve
// the middle of every list.
//
// A generator wraps whatever it could do without in part. Each part has dice of its own, seeded by its path, so leaving
// one out does not change what the others draw, and what remains is still a valid history.
type dice struct {
	random *rand.Rand
	path   string
	// counts holds the number of parts so far at this path, by label.
	counts map[string]int
	play   *modelPlay
}

// modelPlay is one play of a seed's history.
type modelPlay struct {
	// omitted holds the paths of the parts that are left out, and parts those that were played.
	omitted map[string]bool
	parts   []string
	// transcript is what a person needs to repeat the play.
	transcript strings.Builder
}

func (p *modelPlay) diceAt(path string) dice {
	return dice{random: rand.New(rand.NewPCG(xxhash.Sum64String(path), 0)), path: path, counts: map[string]int{}, play: p}
}

func (d *dice) below(n int) int { return d.random.IntN(n) }

func (d *dice) oneIn(n int) bool { return d.below(n) == 0 }

func pick[T any](d *dice, from []T) T { return from[d.below(len(from))] }

// part runs body unless this play leaves it out.
func (d *dice) part(label string, body func()) {
	d.counts[label]++
	path := fmt.Sprintf("%s/%s#%d", d.path, label, d.counts[label])
	if d.play.omitted[path] {
		return
	}
	d.play.parts = append(d.play.parts, path)
	outer := *d
	*d = d.play.diceAt(path)
	body()
	*d = outer
}

// model generates a history with the dice, and fails the test if the lake does not come out right.
type model func(t *testing.T, d *dice, seed int)

// checkModel plays a model with each seed, and shrinks the histories that fail. LAKEFERRY_MODEL_SEED is the first seed,
// and each seed counts as sideBySide of LAKEFERRY_MODEL_HISTORIES.
func checkModel(t *testing.T, m model) {
	checkHistories(t, fromEnvironment(t, "LAKEFERRY_MODEL_HISTORIES", 60), m)
}

func checkHistories(t *testing.T, histories int, m model) {
	first := fromEnvironment(t, "LAKEFERRY_MODEL_SEED", 1)
	for seed := first; (seed-first)*sideBySide < histories; seed++ {
		t.Run(fmt.Sprint("seed-", seed), func(t *testing.T) {
			t.Parallel()
			s := &shrinker{t: t, model: m, seed: seed, failed: map[string]bool{}}
			if s.fails(map[string]bool{}) {
				s.shrink()
				t.Logf("the smallest history that fails, on %+v:\n%s", backendOf(seed), &s.smallest.transcript)
			}
		})
	}
}

// shrinker has rapid find the parts that a failure needs.
type shrinker struct {
	t     *testing.T
	model model
	seed  int
	// failed holds the result of each play by what it left out, because rapid asks for the same one many times.
	failed map[string]bool
	// smallest is the last play that failed.
	smallest *modelPlay
}

// fails plays the history without some parts, as a subtest.
func (s *shrinker) fails(omitted map[string]bool) bool {
	key := fmt.Sprint(slices.Sorted(maps.Keys(omitted)))
	if _, known := s.failed[key]; !known {
		play := &modelPlay{omitted: omitted}
		s.failed[key] = !s.t.Run("play", func(t *testing.T) { s.model(t, new(play.diceAt(fmt.Sprint(s.seed))), s.seed) })
		if s.failed[key] {
			s.smallest = play
		}
	}
	return s.failed[key]
}

// shrink goes from the outermost parts to the innermost, so that no play is spent on the inside of a needless part.
// It starts no further level once rapid's time for shrinking has passed.
func (s *shrinker) shrink() {
	deadline := time.Now().Add(flag.Lookup("rapid.shrinktime").Value.(flag.Getter).Get().(time.Duration))
	for depth := 1; time.Now().Before(deadline); depth++ {
		parts := slices.DeleteFunc(slices.Clone(s.smallest.parts), func(path string) bool { return strings.Count(path, "/") != depth })
		if len(parts) == 0 {
			return
		}
		rapid.Check(failureExpected{s.t}, func(t *rapid.T) {
			omitted := maps.Clone(s.smallest.omitted)
			for _, path := range parts {
				// rapid seldom draws 0 by chance, and shrinks towards it.
				if rapid.Uint64().Draw(t, path) == 0 {
					omitted[path] = true
				}
			}
			if s.fails(omitted) {
				t.FailNow()
			}
		})
	}
}

// failureExpected lets rapid work within a test that has failed already, and drops its list of draws.
type failureExpected struct{ rapid.TB }

func (failureExpected) Failed() bool          { return false }
func (failureExpected) Errorf(string, ...any) {}
func (failureExpected) Logf(string, ...any)   {}
