// Lays the threads' shares of something end to end.
#pragma once

#include "segment.cuh"

struct Offset {
    // The sum of the shares of the earlier threads, and of all.
    u32 before;
    u32 total;
};

// Starts as all zeros, and serves once.
struct Offsets {
    static constexpr u32 ROW = 16;

    u16 shares[DEFLATE_THREADS];
    alignas(Group) u32 rows[DEFLATE_THREADS / ROW];

    // All threads call this together. A share is below 65,536.
    DEVICE Offset place(u32 share) {
        const u32 row = threadIdx.x / ROW;
        shares[threadIdx.x] = share;
        atomicAdd(&rows[row], share);
        __syncthreads();
        Offset offset{0, 0};
        for (u32 other = 0; other < DEFLATE_THREADS / ROW; other++) {
            offset.before = other == row ? offset.total : offset.before;
            offset.total += rows[other];
        }
        KEEP_LOOP
        for (u32 thread = row * ROW; thread < threadIdx.x; thread++) {
            offset.before += shares[thread];
        }
        return offset;
    }
};
