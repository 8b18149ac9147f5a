// Package pauses stops the world of a Go program while a thread of C's keeps calling into it, as DuckDB's threads do.
package pauses

/*
extern void pauses_start(void);
extern void pauses_announce(int pausing);
extern void pauses_nap(void);
extern void pauses_stop(void);
*/
import "C"

import (
	"runtime"
	"time"
)

// Longest stops the world again and again for some time, and returns the longest that this has taken. It sets no timer
// of Go's. It must not be called twice at once.
func Longest(during time.Duration) (longest time.Duration) {
	C.pauses_start()
	defer C.pauses_stop()
	var stats runtime.MemStats
	for end := time.Now().Add(during); time.Now().Before(end); {
		C.pauses_nap()
		began := time.Now()
		C.pauses_announce(1)
		runtime.ReadMemStats(&stats)
		C.pauses_announce(0)
		longest = max(longest, time.Since(began))
	}
	return longest
}

//export pausesCallBack
func pausesCallBack() {}
