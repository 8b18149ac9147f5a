package apply

import (
	"context"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/lakeferry/lakeferry/cdc"
)

const mib = 1 << 20

func always(bytes int64) func(int64) int64 { return func(int64) int64 { return bytes } }

func cutterFor(pace Pace, backlog cdc.LSN, tempFileLimit int64) *cutter {
	c := pace.cutter(cdc.Window{To: backlog}, tempFileLimit)
	c.log = slog.New(slog.DiscardHandler)
	return c
}

func TestADeadlineSizesTheStretches(t *testing.T) {
	now := time.Now()
	for _, c := range []struct {
		took, left time.Duration
		want       cdc.LSN
	}{
		{time.Second, time.Hour, 8 * mib},
		{time.Second, 4 * time.Second, 2 * mib},
		{4 * time.Second, 8 * time.Second, mib},
		{time.Second, -time.Second, LeastWindowBytes},
	} {
		cutter := cutterFor(Pace{WindowBytes: always(1 << 30), FirstBytes: mib, Deadline: now.Add(c.left)}, 1<<40, -1)
		cutter.hurry(cdc.Stretch{Window: cdc.Window{To: cutter.Cut(0)}, Took: c.took}, now)
		if got := cutter.Cut(0); got != c.want {
			t.Errorf("after %s with %s left the stretch is %d, want %d", c.took, c.left, got, c.want)
		}
	}
}

func TestStretchesFitTheTemporaryFileLimit(t *testing.T) {
	pace := Pace{WindowBytes: always(64 * mib)}
	for limit, want := range map[int64]cdc.LSN{-1024: 64 * mib, 0: mib, 16 * mib: 8 * mib, 1 << 40: 64 * mib} {
		c := cutterFor(pace, 1<<40, limit)
		alone := c.Cut(0)
		c.decoders = 2
		if alone != want || c.Cut(0) != want/2 {
			t.Errorf("under a limit of %d the first stretch is %d, or %d for each of two, want %d in all", limit, alone, c.Cut(0), want)
		}
	}
	c := cutterFor(pace, 1<<40, 16*mib)
	tooMuch := cdc.Stretch{Overflowed: true, Sent: 1}
	some := cdc.Stretch{Sent: 1}
	var nothing cdc.Stretch
	for i, step := range []struct {
		last cdc.Stretch
		mib  cdc.LSN
	}{
		{tooMuch, 4}, {some, 4}, {tooMuch, 2}, {tooMuch, 1}, {tooMuch, 1},
		{nothing, 2}, {nothing, 4}, {nothing, 8}, {nothing, 16}, {some, 8}, {nothing, 16}, {tooMuch, 4},
	} {
		c.Note(step.last)
		if c.Cut(0) != step.mib*mib {
			t.Errorf("stretch %d is %d, want %d MiB", i, c.Cut(0), step.mib)
		}
	}
}

func TestHowManyDecoders(t *testing.T) {
	ample := cdc.Room{Forks: 9, Transactions: 1e6, SafeToFork: true}
	with := func(change func(*cdc.Room)) cdc.Room {
		room := ample
		change(&room)
		return room
	}
	for name, c := range map[string]struct {
		backlog cdc.LSN
		room    cdc.Room
		hold    bool
		want    int // 0 is the pipeline's own slot
	}{
		"ample":                      {500 * mib, ample, false, 4},
		"small backlog":              {31 * mib, ample, false, 0},
		"enough for three":           {50 * mib, ample, false, 3},
		"two slots stay free":        {500 * mib, with(func(r *cdc.Room) { r.Forks = 4 }), false, 2},
		"few slots":                  {500 * mib, with(func(r *cdc.Room) { r.Forks = 3 }), false, 0},
		"few slots, long log":        {5000 * mib, with(func(r *cdc.Room) { r.Forks = 3 }), false, 0},
		"few slots, held":            {5000 * mib, with(func(r *cdc.Room) { r.Forks = 3 }), true, 1},
		"huge transaction":           {500 * mib, with(func(r *cdc.Room) { r.Transactions = 3 }), false, 0},
		"old minor release":          {500 * mib, with(func(r *cdc.Room) { r.SafeToFork = false }), false, 0},
		"old minor release, lengthy": {5000 * mib, with(func(r *cdc.Room) { r.SafeToFork = false }), false, 1},
	} {
		cutter := cutterFor(Pace{WindowBytes: always(2 << 30)}, c.backlog, -1)
		got := 0
		if !cutter.small() && cutter.enlist(4, c.room, c.hold) {
			got = cutter.Decoders()
		}
		if got != c.want {
			t.Errorf("%s: %d decoders, want %d", name, got, c.want)
		}
	}
}

func TestStretchesFollowTheLog(t *testing.T) {
	for name, c := range map[string]struct {
		backlog cdc.LSN
		cost    func(cdc.Window) cdc.Stretch
		want    []cdc.LSN
	}{
		"dense": {600, func(w cdc.Window) cdc.Stretch { return cdc.Stretch{Sent: int64(w.To - w.From)} }, []cdc.LSN{150, 300, 450, 600}},
		"long":  {1200, func(w cdc.Window) cdc.Stretch { return cdc.Stretch{Sent: int64(w.To - w.From)} }, []cdc.LSN{256, 512, 768, 1024, 1200}},
		"behind an idle transaction": {9000, func(w cdc.Window) cdc.Stretch {
			return cdc.Stretch{Sent: int64(w.To - w.From), Skipped: int64(w.From)}
		}, []cdc.LSN{256, 512, 768, 1024, 1280, 1536, 1856, 2240, 2704, 3264, 3940, 4756, 5741, 6930, 8365, 9000}},
		"sparse": {600, func(cdc.Window) cdc.Stretch { return cdc.Stretch{Sent: 1} }, []cdc.LSN{150, 350, 550, 600}},
		"inside a transaction": {20_000, func(w cdc.Window) cdc.Stretch {
			return cdc.Stretch{Sent: 1, Spilled: int64(w.To), Skipped: int64(w.From)}
		}, []cdc.LSN{256, 2256, 4256, 6512, 10_768, 17_280, 20_000}},
	} {
		cutter := cutterFor(Pace{WindowBytes: always(2000 * mib)}, c.backlog*mib, -1)
		cutter.decoders = 2
		var ends []cdc.LSN
		for from := cdc.LSN(0); from < c.backlog*mib; from = cutter.last.To {
			window := cdc.Window{From: from, To: cutter.Cut(from)}
			read := c.cost(window)
			read.Window = window
			cutter.Note(read)
			ends = append(ends, window.To/mib)
		}
		if !slices.Equal(ends, c.want) {
			t.Errorf("%s: the stretches end at %d MiB, want %d", name, ends, c.want)
		}
	}
}

func TestWhenACommitIsDue(t *testing.T) {
	start := time.Now()
	firstDue := func(c cadence) time.Duration {
		c.pace.CommitEvery = 5 * time.Minute
		c.restart(start)
		for after := time.Duration(0); ; after += time.Second {
			if due, err := c.isDue(t.Context(), start.Add(after)); due || err != nil {
				return after
			}
		}
	}
	left := int64(100)
	shrinking := func(context.Context) (int64, error) {
		left -= 10
		return left, nil
	}
	for want, c := range map[time.Duration]cadence{
		5 * time.Minute: {pace: Pace{Deadline: start.Add(time.Hour)}},
		6 * time.Second: {pace: Pace{Deadline: start.Add(time.Minute)}},
		5 * time.Second: {headroom: shrinking},
		0:               {headroom: func(context.Context) (int64, error) { return -1, nil }},
	} {
		if got := firstDue(c); got != want {
			t.Errorf("a commit is due after %s, want %s", got, want)
		}
	}
}

func TestEachCommitEndsBeforeTheDeadlineHoweverSlowItIs(t *testing.T) {
	for _, slowness := range []float64{0.1, 1, 2.5, 8} {
		now := time.Now()
		c := cadence{pace: Pace{CommitEvery: time.Hour, Deadline: now.Add(time.Minute)}}
		c.restart(now)
		for commits := 1; commits == 1 || !c.timeUp(now); commits++ {
			began := c.due
			now = began.Add(time.Second + time.Duration(slowness*float64(began.Sub(now))))
			if now.After(c.pace.Deadline) {
				t.Fatalf("commit %d is too late if it takes %g times as long as the reading", commits, slowness)
			}
			c.committed(began, now)
		}
	}
}
