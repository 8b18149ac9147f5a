package cmem

/*
#include <stdlib.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

static void trim(void) {
#ifdef __GLIBC__
	malloc_trim(0);
#endif
}

// malloc_trim leaves the end of each thread's heap, up to 64 MiB. Only free shortens that, once the small blocks there are
// joined, and by a threshold that would rise with the largest block that was ever freed.
static void free_promptly(void) {
#ifdef __GLIBC__
	mallopt(M_MXFAST, 0);
	mallopt(M_TRIM_THRESHOLD, 4 << 20);
	mallopt(M_MMAP_THRESHOLD, 4 << 20);
#endif
}
*/
import "C"

import "sync"

var freePromptly = sync.OnceFunc(func() { C.free_promptly() })

// Trim frees the spare blocks, and has the C library give the memory that anyone has freed back to the system. From then
// on that library keeps less of it, in the whole process.
func Trim() {
	freePromptly()
	Heap.dropSpare()
	C.trim()
}
