// Lets a C++ compiler build the CUDA kernels: the counterpart of their prelude.cuh, and the
// CUDA built-ins that they use. One thread runs at a time, so atomics are plain operations.
#pragma once

#include "block.h"
#include "types.cuh"

#include <math.h>
#include <string.h>

#define KERNEL(threads) static void
#define DEVICE inline __attribute__((always_inline))
#define SHARED(Type, name)                                                                         \
    static_assert(sizeof(Type) <= SHARED_BYTES, "too much shared memory");                         \
    Type &name = *static_cast<Type *>(shared_memory(sizeof(Type)))
#define KEEP_LOOP
#define __syncthreads() barrier(__LINE__)

template <class T> T *view(u64 address, u64 count) {
    return static_cast<T *>(device_memory(address, count * sizeof(T)));
}

template <class To, class From> DEVICE To bits_as(From from) {
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

DEVICE u32 min(u32 a, u32 b) {
    return a < b ? a : b;
}

template <class T> DEVICE void atomicAdd(T *at, T value) {
    *at += value;
}

DEVICE void atomicOr(u32 *at, u32 value) {
    *at |= value;
}

DEVICE void atomicMax(u32 *at, u32 value) {
    *at = *at < value ? value : *at;
}

DEVICE float __uint_as_float(u32 bits) {
    return bits_as<float>(bits);
}

DEVICE u32 __float_as_uint(float value) {
    return bits_as<u32>(value);
}

DEVICE double __longlong_as_double(i64 bits) {
    return bits_as<double>(bits);
}

DEVICE i64 __double_as_longlong(double value) {
    return bits_as<i64>(value);
}

DEVICE int __clz(u32 x) {
    return x == 0 ? 32 : __builtin_clz(x);
}

DEVICE int __clzll(u64 x) {
    return x == 0 ? 64 : __builtin_clzll(x);
}

DEVICE int __ffs(u32 x) {
    return __builtin_ffs(x);
}

DEVICE u32 __brev(u32 x) {
    x = (x & 0x55555555) << 1 | (x >> 1 & 0x55555555);
    x = (x & 0x33333333) << 2 | (x >> 2 & 0x33333333);
    x = (x & 0x0f0f0f0f) << 4 | (x >> 4 & 0x0f0f0f0f);
    return __builtin_bswap32(x);
}

DEVICE u32 __funnelshift_r(u32 low, u32 high, u32 shift) {
    return (u64(high) << 32 | low) >> shift % 32;
}

DEVICE u32 __byte_perm(u32 low, u32 high, u32 selector) {
    u32 result = 0;
    for (u32 i = 0; i < 4; i++) {
        result |= u32(u8((u64(high) << 32 | low) >> 8 * (selector >> 4 * i & 7))) << 8 * i;
    }
    return result;
}
