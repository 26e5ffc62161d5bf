#ifndef LEAKS_H
#define LEAKS_H

#include "../gpu/field.h"

/* With no file open, the simulator must hold nothing but the test's own allocations and what we
 * keep for the next file: one block of the arena, and the pinned buffers and streams of a few
 * threads. Each stream has an event. */
static inline void check_that_little_is_left(int own_allocations)
{
    CHECK(counted(SIMGPU_DEVICE_ALLOCATIONS) <= own_allocations + 1);
    CHECK(counted(SIMGPU_CUFILE_BUFFERS) <= 1);
    CHECK(counted(SIMGPU_PINNED_ALLOCATIONS) <= 6);
    CHECK(counted(SIMGPU_STREAMS) <= 6);
    CHECK_EQ(counted(SIMGPU_EVENTS), counted(SIMGPU_STREAMS));
    CHECK_EQ(counted(SIMGPU_CUFILE_HANDLES), 0);
    CHECK_EQ(counted(SIMGPU_QUEUED_OPERATIONS), 0);
}

#endif
