package apply

import (
	"log/slog"
	"time"

	"github.com/lakeferry/lakeferry/cdc"
)

// Pace limits the stretches of log that a catch-up reads, and the time between its commits. Postgres decodes all of a
// stretch before it sends any of it, so one that a deadline cuts short is wasted.
type Pace struct {
	// Decoders is the most stretches that Postgres decodes at once, and WindowBytes gives their size together.
	Decoders    int
	WindowBytes func(backlog int64) int64
	// Deadline is zero if there is none. Otherwise the first stretch has FirstBytes.
	Deadline    time.Time
	FirstBytes  int64
	CommitEvery time.Duration
}

const (
	// LeastWindowBytes is the size below which no deadline shrinks a stretch.
	LeastWindowBytes = 8 << 10
	// leastRoom is a size whose changes Postgres holds in the default work_mem, without a file.
	leastRoom = 1 << 20
	// leastShare is the log that pays for a decoder's session and slot.
	leastShare = 16 << 20
	// usualShare takes a decoder a second or two.
	usualShare = 256 << 20
	// skipsPerByte is how much log a stretch may skip for each byte of its own. Skipping is far cheaper than decoding.
	skipsPerByte = 4
	// hugeTransaction is a mean size of transactions at which most cuts would only have one of them decoded twice.
	hugeTransaction = 32 << 20
	// keptFree counts the slots and walsenders that are left to others.
	keptFree = 2
	// markBytes is the least that a stretch leaves for the last one. It is more than a log record that marks a target LSN takes.
	markBytes = 1 << 10
)

// cutter divides the log of one catch-up into stretches. It implements cdc.Cutter.
type cutter struct {
	backlog  cdc.Window
	log      *slog.Logger
	deadline time.Time
	decoders int
	// size is what the deadline allows a stretch, and most what the pace allows all together.
	size, most cdc.LSN
	// room is the size that the source's temporary files are expected to hold, and usualRoom the one that its limit suggests.
	room, usualRoom cdc.LSN
	last            cdc.Stretch
}

// cutter starts with one decoder. tempFileLimit is negative if there is none.
func (p Pace) cutter(backlog cdc.Window, tempFileLimit int64) *cutter {
	most := cdc.LSN(p.WindowBytes(int64(backlog.To - backlog.From)))
	c := &cutter{backlog: backlog, deadline: p.Deadline, decoders: 1, size: most, most: most, usualRoom: most}
	if tempFileLimit >= 0 {
		// Changes can be larger than their log, which holds values compressed and in binary.
		c.usualRoom = min(most, max(cdc.LSN(tempFileLimit/2), leastRoom))
	}
	c.room = c.usualRoom
	if !p.Deadline.IsZero() {
		c.size = min(c.room, cdc.LSN(p.FirstBytes))
	}
	return c
}

// small reports whether the backlog is one stretch for one decoder, whatever the server can spare.
func (c *cutter) small() bool {
	return c.Cut(c.backlog.From) == c.backlog.To && c.bytes() < 2*leastShare
}

func (c *cutter) bytes() cdc.LSN { return c.backlog.To - c.backlog.From }

// enlist takes up to wanted decoders, and reports whether the log is to be read through forks. Held changes need those
// whatever is free, or else each stretch would be decoded with all before it.
func (c *cutter) enlist(wanted int, room cdc.Room, hold bool) bool {
	whole := c.Cut(c.backlog.From) == c.backlog.To
	spare := room.Forks - keptFree
	if room.SafeToFork && int64(c.bytes())/max(room.Transactions, 1) < hugeTransaction {
		worth := c.bytes() / max(min(leastShare, c.usualRoom/cdc.LSN(wanted)), 1)
		c.decoders = max(min(wanted, spare, int(worth)), 1)
	}
	// A single decoder has two forks while it goes from one stretch to the next.
	return c.decoders > 1 || !whole && (spare >= 2 || hold)
}

// Decoders is one inside a large transaction, which each stretch would decode and spill again from its start.
func (c *cutter) Decoders() int {
	if c.inLargeTransaction() {
		return 1
	}
	return c.decoders
}

func (c *cutter) inLargeTransaction() bool { return c.last.Spilled > 2*c.last.Sent }

// Cut returns the end of the stretch that starts at a position.
func (c *cutter) Cut(from cdc.LSN) cdc.LSN {
	decoders := cdc.LSN(c.Decoders())
	size := min(c.size, c.room/decoders)
	if decoders > 1 {
		size = min(size, c.share(decoders))
	}
	// Behind a transaction that stays open, each stretch reads the log again from where that began. Stretches that grow
	// with it keep the cost in proportion to the log. They may grow more slowly if there is nothing to spill.
	least := cdc.LSN(c.last.Skipped)
	if !c.inLargeTransaction() {
		least /= skipsPerByte
	}
	if least > max(c.most/decoders, leastShare) {
		size = max(size, least)
	}
	if from+size+markBytes >= c.backlog.To {
		return c.backlog.To
	}
	return from + max(size, 1)
}

// share gives each of several decoders at least two stretches, because equal bytes are not equal work. A long log gets
// many, as far as that pays for what each must skip: nothing is decoded while the last one is read.
func (c *cutter) share(decoders cdc.LSN) cdc.LSN {
	share := c.bytes() / (2 * decoders)
	// Decoding a sparse log costs little more than skipping it, so the next decoder would gain nothing from an early start.
	if c.last.Sent < int64(c.last.To-c.last.From)/8 {
		share += share / 3
	}
	return min(share, max(usualShare, cdc.LSN(c.last.Skipped)/skipsPerByte))
}

// Note fits the next stretches to what the last has held and taken.
func (c *cutter) Note(last cdc.Stretch) {
	if last.Overflowed {
		c.log.Info("the source had no room for a window of changes, which came from a walsender", "bytes", uint64(last.To-last.From))
	}
	c.fit(last)
	c.hurry(last, time.Now())
	c.last = last
}

// fit adjusts the room. Empty stretches grow, because each inside a long transaction decodes it again from its start.
func (c *cutter) fit(last cdc.Stretch) {
	switch {
	case last.Overflowed:
		c.room = max(min(c.size, c.room, c.usualRoom)/2, min(c.usualRoom, leastRoom))
	case last.Sent == 0:
		c.room = min(2*c.room, c.most)
	default:
		c.room = min(c.room, c.usualRoom)
	}
}

// hurry sizes a stretch to take half of the time that is left.
func (c *cutter) hurry(last cdc.Stretch, now time.Time) {
	if c.deadline.IsZero() {
		return
	}
	growth := min(8, max(c.deadline.Sub(now).Seconds(), 0)/2/max(last.Took, time.Millisecond).Seconds())
	c.size = min(max(cdc.LSN(float64(last.To-last.From)*growth), LeastWindowBytes), c.most)
}
