/* What the simulated cuFile takes from the simulated driver and from the preloaded library. */
#ifndef SIMGPU_SERVICES_H
#define SIMGPU_SERVICES_H

#include <simgpu.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/types.h>

/* Ends the process over something that real hardware would answer with a hang or wrong data. */
#define SIMGPU_FATAL(format, ...) (fprintf(stderr, "simgpu: " format "\n", ##__VA_ARGS__), abort())

#pragma GCC visibility push(default)

/* Holds the driver's lock to the end of the block. It may be taken again by its holder. */
#define SIMGPU_LOCKED __attribute__((cleanup(simgpu_unlock))) int locked_ = simgpu_lock()
int simgpu_lock(void);
void simgpu_unlock(int *unused);

void simgpu_add(enum simgpu_counter counter, long long amount);
const char *simgpu_setting(const char *name, const char *otherwise);
/* Counts a call. If it is to fail, returns true and sets `status` if the test chose one. */
bool simgpu_call_fails(const char *function, int *status);
bool simgpu_call_is_short(const char *function);
bool simgpu_in_forked_child(void);
bool simgpu_has_context(void);
/* Where these bytes really are: host memory is its own view. Out of bounds is fatal. */
void *simgpu_view(uint64_t address, size_t size);

size_t simgpu_page_size(void);
/* A pread or pwrite that stands for direct I/O: it is fatal for another transfer to use one of its
 * pages meanwhile, unless both only read. */
ssize_t simgpu_direct_io(bool writes, int fd, void *buffer, size_t size, off_t offset);

#pragma GCC visibility pop

#endif
