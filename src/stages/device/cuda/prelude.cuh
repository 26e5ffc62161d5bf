// Short names for what every kernel needs of CUDA.
#pragma once

#include "types.cuh"

// Takes the most threads of a block, and perhaps the blocks that must fit on a multiprocessor.
#define KERNEL(...) extern "C" __global__ void __launch_bounds__(__VA_ARGS__)
#define DEVICE __device__ __forceinline__
#define SHARED(Type, name) __shared__ Type name
#define KEEP_LOOP _Pragma("unroll 1")

// The values at a device address.
template <class T> DEVICE T *view(u64 address) {
    T *values = reinterpret_cast<T *>(address);
    __builtin_assume(__isGlobal(values));
    return values;
}

// Calls visit(item) for this thread's share of the items below `count`.
template <class Visit> DEVICE void share_out(u32 count, Visit visit) {
    KEEP_LOOP
    for (u32 item = threadIdx.x; item < count; item += blockDim.x) {
        visit(item);
    }
}

// Multiplies the four bytes of one word by those of another, and adds the products to a sum.
// NVRTC 12.0 declares __dp4a, but does not define it.
DEVICE u32 add_byte_products(u32 left, u32 right, u32 sum) {
    asm("dp4a.u32.u32 %0, %1, %2, %0;" : "+r"(sum) : "r"(left), "r"(right));
    return sum;
}

// The number of the highest bit that is set in a word other than 0.
DEVICE u32 highest_bit(u32 word) {
    u32 bit;
    asm("bfind.u32 %0, %1;" : "=r"(bit) : "r"(word));
    return bit;
}

// Gives the value back, but keeps the compiler from working it out again in every turn of a loop,
// as it likes to do with whatever follows from the thread's number.
DEVICE u32 once(u32 value) {
    asm volatile("" : "+r"(value));
    return value;
}

DEVICE u64 once(u64 value) {
    asm volatile("" : "+l"(value));
    return value;
}

// A pointer that is so many bytes further on.
template <class T> DEVICE T *bytes_on(T *pointer, u64 bytes) {
    return (T *)((const u8 *)pointer + bytes);
}

// The 32 bits from `bits` modulo 32 on, of two words in a row. Unlike with __funnelshift_r, the
// compiler is free to move or share this and the loads around it.
DEVICE u32 shifted(u32 low, u32 high, u32 bits) {
    u32 word;
    asm("shf.r.wrap.b32 %0, %1, %2, %3;" : "=r"(word) : "r"(low), "r"(high), "r"(bits));
    return word;
}
