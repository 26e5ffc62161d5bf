// The few words that differ between CUDA and a CPU build of the same source.
#pragma once

#include "types.cuh"

#define KERNEL(threads) extern "C" __global__ void __launch_bounds__(threads)
#define DEVICE __device__ __forceinline__
#define SHARED(Type, name) __shared__ Type name
#define KEEP_LOOP _Pragma("unroll 1")

// The `count` values at a device address.
template <class T> DEVICE T *view(u64 address, u64 /* count */) {
    T *values = reinterpret_cast<T *>(address);
    __builtin_assume(__isGlobal(values));
    return values;
}
