#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <unistd.h>

#include "_cgo_export.h"

static pthread_t caller;
static atomic_int running, pausing;

// The caller stays away while a pause lasts, as a thread does that has no further work.
static void *call(void *unused) {
	while (running) {
		pausesCallBack();
		while (pausing) usleep(50);
	}
	return unused;
}

void pauses_start(void) {
	running = 1;
	pthread_create(&caller, NULL, call, NULL);
}

void pauses_announce(int now) { pausing = now; }

// A thread that wakes from a nap interrupts the caller at an arbitrary instruction, if they share a processor.
void pauses_nap(void) {
#ifdef __linux__
	cpu_set_t own;
	CPU_ZERO(&own);
	CPU_SET(sched_getcpu(), &own);
	pthread_setaffinity_np(caller, sizeof own, &own);
#endif
	usleep(20);
}

void pauses_stop(void) {
	running = 0;
	pthread_join(caller, NULL);
}
