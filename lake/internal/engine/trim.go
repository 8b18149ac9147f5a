package engine

/*
#include <stdlib.h>
#ifdef __GLIBC__
#include <malloc.h>
// DuckDB keeps its buffers in a jemalloc of its own, on some processors. The number stands for all arenas.
extern int duckdb_je_mallctl(const char *name, void *old, size_t *old_size, void *new, size_t new_size) __attribute__((weak));
static void trim(void) {
	if (duckdb_je_mallctl) duckdb_je_mallctl("arena.4096.purge", NULL, NULL, NULL, 0);
	malloc_trim(0);
}
#else
static void trim(void) {}
#endif
*/
import "C"

// Trim gives the memory that statements have freed back to the system. The allocators keep it for the thread that had
// it, and the next statement may run on another. DuckDB does the same when its threads change or idle, but not while
// it has only those of its callers.
func Trim() { C.trim() }
