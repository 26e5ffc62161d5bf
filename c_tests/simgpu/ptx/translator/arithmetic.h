/* PTX's types, and the arithmetic that takes more than a C operator. See instructions.py. */
#include <stdbool.h>
#include <stdint.h>

#define INLINE static inline __attribute__((always_inline))

typedef bool pred;
typedef uint8_t b8, u8;
typedef uint16_t b16, u16;
typedef uint32_t b32, u32;
typedef uint64_t b64, u64;
typedef unsigned __int128 u128;
typedef int8_t s8;
typedef int16_t s16;
typedef int32_t s32;
typedef int64_t s64;
typedef __int128 s128;
typedef float f32;
typedef double f64;

/* A GPU need not keep the payload or the sign of a NaN, so here no computation does. */
#define REAL_TYPE(real, bits)                                                                      \
    INLINE real as_##real(bits value)                                                              \
    {                                                                                              \
        return (union { bits from; real to; }){value}.to;                                          \
    }                                                                                              \
    INLINE bits bits_##real(real value)                                                            \
    {                                                                                              \
        return (union { real from; bits to; }){value}.to;                                          \
    }                                                                                              \
    INLINE real canonical_##real(real value)                                                       \
    {                                                                                              \
        return __builtin_isnan(value) ? as_##real((bits)-1 >> 1) : value;                          \
    }
REAL_TYPE(f32, b32)
REAL_TYPE(f64, b64)

/* These two give the integer of so many bits that is nearest to a whole number. */
INLINE u64 clamped_u(f64 whole, u32 bits, u64 for_nan)
{
    if (__builtin_isnan(whole))
        return for_nan;
    f64 limit = 2.0 * (f64)(1ul << (bits - 1));
    return whole <= 0 ? 0 : whole >= limit ? UINT64_MAX : (u64)whole;
}

INLINE u64 clamped_s(f64 whole, u32 bits, u64 for_nan)
{
    if (__builtin_isnan(whole))
        return for_nan;
    u64 limit = 1ul << (bits - 1);
    return whole <= -(f64)limit ? -limit : whole >= (f64)limit ? limit - 1 : (u64)(s64)whole;
}

INLINE u64 joined(u32 high, u32 low)
{
    return (u64)high << 32 | low;
}

INLINE u32 dot_product_of_bytes(u32 left, u32 right)
{
    u32 sum = 0;
#pragma GCC unroll 4
    for (u32 shift = 0; shift < 32; shift += 8)
        sum += (u8)(left >> shift) * (u8)(right >> shift);
    return sum;
}

INLINE u32 leading_zeros(u64 value)
{
    return value ? __builtin_clzll(value) : 64;
}

INLINE u64 reversed(u64 value)
{
    value = (value & 0x5555555555555555) << 1 | (value >> 1 & 0x5555555555555555);
    value = (value & 0x3333333333333333) << 2 | (value >> 2 & 0x3333333333333333);
    value = (value & 0x0f0f0f0f0f0f0f0f) << 4 | (value >> 4 & 0x0f0f0f0f0f0f0f0f);
    return __builtin_bswap64(value);
}

/* Only the low bytes of `start` and `length` count. */
INLINE u64 inserted(u64 field, u64 into, u8 start, u8 length)
{
    if (start >= 64)
        return into;
    u64 mask = (length < 64 ? (1ul << length) - 1 : UINT64_MAX) << start;
    return (into & ~mask) | (field << start & mask);
}

/* Each nibble of `selectors` picks a byte, or with its top bit set, that byte's sign. */
INLINE u32 permuted(u64 bytes, u32 selectors)
{
    u32 result = 0;
#pragma GCC unroll 4
    for (u32 i = 0; i < 4; i++) {
        u32 selector = selectors >> 4 * i;
        s8 byte = (s8)(bytes >> 8 * (selector & 7));
        result |= (u32)(u8)(selector & 8 ? byte >> 7 : byte) << 8 * i;
    }
    return result;
}
