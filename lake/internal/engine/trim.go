package engine

/*
#include <stdint.h>
#include <stdlib.h>
#ifdef __GLIBC__
// DuckDB keeps its buffers in a jemalloc of its own, on some processors. The number stands for all arenas.
extern int duckdb_je_mallctl(const char *name, void *old, size_t *old_size, void *new, size_t new_size) __attribute__((weak));

static void purge(void) {
	if (duckdb_je_mallctl) duckdb_je_mallctl("arena.4096.purge", NULL, NULL, NULL, 0);
}

static size_t statistic(const char *name) {
	size_t value = 0, size = sizeof value;
	duckdb_je_mallctl(name, &value, &size, NULL, 0);
	return value;
}

static size_t idle_bytes(void) {
	uint64_t epoch = 1;
	if (!duckdb_je_mallctl) return 0;
	duckdb_je_mallctl("epoch", NULL, NULL, &epoch, sizeof epoch);
	return statistic("stats.arenas.4096.pdirty") * statistic("arenas.page");
}
#else
static void purge(void) {}
static size_t idle_bytes(void) { return 0; }
#endif
*/
import "C"

import (
	"sync/atomic"
	"time"

	"github.com/lakeferry/lakeferry/internal/cmem"
)

// Trim gives the memory that statements have freed back to the system. The allocators keep it for the thread that had
// it, and the next statement may run on another. DuckDB does the same when its threads change or idle, but not while
// it has only those of its callers.
func Trim() {
	C.purge()
	cmem.Trim()
}

// Shed is Trim, if memory is scarce.
func (e *Engine) Shed() {
	if e.Scarce() {
		Trim()
	}
}

// tidyEvery is the time between two looks at what DuckDB has freed. A shorter statement cannot have filled much memory.
const tidyEvery = 10 * time.Millisecond

// Tidying is told of the start of a statement, and its result of the end. It then gives back the buffers that DuckDB has
// freed, and if memory is scarce also meanwhile. Otherwise each thread could come to keep as much as the limit.
func (e *Engine) Tidying() (done func()) {
	began := time.Now()
	most := max(e.Memory/4, 16<<20)
	tidy := func() {
		if int64(C.idle_bytes()) > most {
			C.purge()
		}
	}
	var ended atomic.Bool
	var watch func()
	watch = func() {
		if !ended.Load() {
			tidy()
			time.AfterFunc(2*tidyEvery, watch)
		}
	}
	if e.Scarce() {
		time.AfterFunc(2*tidyEvery, watch)
	}
	return func() {
		ended.Store(true)
		if time.Since(began) >= tidyEvery {
			tidy()
		}
	}
}
