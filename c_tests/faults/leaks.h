#ifndef LEAKS_H
#define LEAKS_H

#include "../gpu/field.h"

/* With no file open, the simulator must hold nothing but the test's own allocations. */
static inline void check_that_nothing_is_left(int own_allocations)
{
    CHECK_EQ(counted(SIMGPU_DEVICE_ALLOCATIONS), own_allocations);
    CHECK_EQ(counted(SIMGPU_PINNED_ALLOCATIONS), 0);
    CHECK_EQ(counted(SIMGPU_STREAMS), 0);
    CHECK_EQ(counted(SIMGPU_EVENTS), 0);
    CHECK_EQ(counted(SIMGPU_CUFILE_HANDLES), 0);
    CHECK_EQ(counted(SIMGPU_CUFILE_BUFFERS), 0);
    CHECK_EQ(counted(SIMGPU_QUEUED_OPERATIONS), 0);
}

#endif
