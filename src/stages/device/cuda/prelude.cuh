// Short names for what every kernel needs of CUDA.
#pragma once

#include "types.cuh"

#define KERNEL(threads) extern "C" __global__ void __launch_bounds__(threads)
#define DEVICE __device__ __forceinline__
#define SHARED(Type, name) __shared__ Type name
#define KEEP_LOOP _Pragma("unroll 1")

// The values at a device address.
template <class T> DEVICE T *view(u64 address) {
    T *values = reinterpret_cast<T *>(address);
    __builtin_assume(__isGlobal(values));
    return values;
}
