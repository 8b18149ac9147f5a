package lock

import (
	"sync/atomic"
	"syscall"
	"time"
)

// Meter tells a holder that is working from one that is stuck. A heartbeat could not, since it goes on beside a
// deadlock. The zero value is ready.
type Meter struct {
	steps                   atomic.Int64
	computing, transferring atomic.Int32
}

// Step notes that a piece of work has been done.
func (m *Meter) Step() { m.steps.Add(1) }

// Computing begins a step that may take any time. It counts as progress while the process uses the CPU or the disk.
func (m *Meter) Computing() (done func()) { return m.begin(&m.computing) }

// Transferring begins a step that waits for a server. It counts as progress throughout, so it must have a timeout of
// its own for a server that falls silent.
func (m *Meter) Transferring() (done func()) { return m.begin(&m.transferring) }

func (m *Meter) begin(running *atomic.Int32) (done func()) {
	running.Add(1)
	return func() {
		running.Add(-1)
		m.Step()
	}
}

// reading is what a meter, and the process, have done up to a moment.
type reading struct {
	at                      time.Time
	steps, blocks           int64
	cpu                     time.Duration
	computing, transferring bool
}

func (m *Meter) read() reading {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only for wrong arguments
	return reading{
		at: time.Now(), steps: m.steps.Load(), blocks: usage.Inblock, cpu: time.Duration(usage.Utime.Nano() + usage.Stime.Nano()),
		computing: m.computing.Load() > 0, transferring: m.transferring.Load() > 0,
	}
}

func (r reading) advancedSince(before reading) bool {
	// Timers and heartbeats take far less than a fiftieth of a core.
	busy := r.cpu-before.cpu > r.at.Sub(before.at)/50 || r.blocks > before.blocks
	return r.steps > before.steps || r.transferring || r.computing && busy
}
