package engine

import (
	"sync"
	"time"
)

// pulseEvery bounds the stall that startPulse is about.
const pulseEvery = 200 * time.Millisecond

// startPulse keeps a timer pending until stop is called.
//
// Go 1.26 can overlook a thread that enters C just as a collection stops the world, and then waits for that thread to
// come back. One of DuckDB's, which has only called into Go, never does. The runtime's monitor would step in, but while the
// world stops it sleeps until the next timer. Without one that is a minute, once or twice, in which no goroutine runs.
func startPulse() (stop func()) {
	stopped := make(chan struct{})
	go func() {
		// The runtime counts a ticker only while a goroutine waits for it.
		for tick := time.Tick(pulseEvery); ; {
			select {
			case <-tick:
			case <-stopped:
				return
			}
		}
	}()
	return sync.OnceFunc(func() { close(stopped) })
}
