// Runs the blocks and threads of a launch on the CPU.
#pragma once

#include <stddef.h>
#include <stdint.h>

// The static shared memory that CUDA allows a block.
constexpr size_t SHARED_BYTES = 48 << 10;

// Only x exists, so a kernel that uses y or z does not compile.
struct Index {
    unsigned x;
};

#pragma GCC visibility push(hidden)

extern Index gridDim, blockDim, blockIdx, threadIdx;

struct Launch {
    const char *name;
    unsigned most_threads;
    // A kernel that never waits runs faster as a plain loop.
    bool has_barriers;
    void (*thread)(const void *job);
    const void *job;
};

void run_grid(const Launch &launch, const unsigned grid[3], const unsigned block[3]);

// What a running thread may call.
void barrier(int line);
void *shared_memory(size_t bytes);
void *device_memory(uint64_t address, size_t bytes);

#pragma GCC visibility pop
