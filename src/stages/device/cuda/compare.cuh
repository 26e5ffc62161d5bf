// Compares two buffers where they are, for the first-use checks.
#pragma once

constexpr u32 COMPARE_THREADS = 256;

struct CompareJob {
    u64 left;
    u64 right;
    u64 bytes;
    // Receives the number of equal bytes, so that a kernel that does nothing proves nothing.
    u64 verdict;
};

// Runs as one block.
KERNEL(COMPARE_THREADS) ncgds_compare(CompareJob job) {
    SHARED(u32, total);
    const u8 *left = view<const u8>(job.left);
    const u8 *right = view<const u8>(job.right);
    if (threadIdx.x == 0) {
        total = 0;
    }
    __syncthreads();
    u32 equal = 0;
    KEEP_LOOP
    for (u64 i = threadIdx.x; i < job.bytes; i += blockDim.x) {
        equal += left[i] == right[i];
    }
    atomicAdd(&total, equal);
    __syncthreads();
    if (threadIdx.x == 0) {
        *view<u32>(job.verdict) = total;
    }
}
