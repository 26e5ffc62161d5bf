// Numeric conversion with the results of x86-64, whose rules the host stage lists (host/cast.rs).
//
// A GPU saturates where x86-64 gives the lowest integer, and has its own NaNs, so the hardware
// converts only values that fit. A number travels as its bits, zero-extended to a u64.
#pragma once

enum Class : u32 { SIGNED, UNSIGNED, REAL };

struct Type {
    Class kind;
    u32 bytes;
};

// The calling thread's treatment of subnormal numbers, which stock converts under.
struct Flush {
    u32 inputs;
    u32 results;
};

constexpr u64 SIGN_64 = 1ull << 63;
constexpr double TWO_TO_31 = 2147483648.0;
constexpr double TWO_TO_63 = 9223372036854775808.0;

// The bits of a real, but for its sign.
DEVICE u64 magnitude_of(u64 bits, u32 bytes) {
    return bits & (bytes == 4 ? 0x7fffffffull : ~SIGN_64);
}

DEVICE u32 mantissa_bits(u32 bytes) {
    return bytes == 4 ? 23 : 52;
}

DEVICE bool is_nan(u64 bits, u32 bytes) {
    return magnitude_of(bits, bytes) > (bytes == 4 ? 0x7f800000ull : 0x7ffull << 52);
}

DEVICE bool is_subnormal(u64 bits, u32 bytes) {
    return magnitude_of(bits, bytes) >> mantissa_bits(bytes) == 0;
}

DEVICE double widened(u64 bits, u32 bytes) {
    return bytes == 4 ? double(__uint_as_float(u32(bits))) : __longlong_as_double(i64(bits));
}

DEVICE i32 trunc32(double x) {
    return fabs(x) < TWO_TO_31 ? i32(x) : i32(1u << 31);
}

DEVICE u64 trunc64(double x) {
    return fabs(x) < TWO_TO_63 ? u64(i64(x)) : SIGN_64;
}

struct Caster {
    Type from;
    Type to;
    Flush flush;
    // The limits of an integer target.
    i64 lowest;
    u64 highest;
    double lowest_real;
    double highest_real;
    // A real of this magnitude or more is out of range anyway. None is, if this is NaN.
    double out_of_range_from;
    bool out_of_range;

    DEVICE Caster(Type from, Type to, Flush flush, double out_of_range_from)
        : from(from), to(to), flush(flush), out_of_range_from(out_of_range_from),
          out_of_range(false) {
        highest = ~0ull >> (64 - 8 * to.bytes + (to.kind == SIGNED));
        lowest = to.kind == SIGNED ? i64(~highest) : 0;
        lowest_real = double(lowest);
        // Stock compares a float with the limit of u32 rounded to a float.
        const bool rounds = from.bytes == 4 && to.kind == UNSIGNED;
        highest_real = rounds ? double(float(highest)) : double(highest);
    }

    DEVICE u64 from_integer(u64 bits) {
        const u32 unused = 64 - 8 * from.bytes;
        const i64 value = from.kind == SIGNED ? i64(bits << unused) >> unused : i64(bits);
        const bool negative = from.kind == SIGNED && value < 0;
        if (to.kind != REAL) {
            out_of_range |= negative ? value < lowest : u64(value) > highest;
            return value;
        }
        if (to.bytes == 4) {
            return __float_as_uint(from.kind == SIGNED ? float(value) : float(bits));
        }
        return __double_as_longlong(from.kind == SIGNED ? double(value) : double(bits));
    }

    DEVICE u64 real_to_integer(double x) {
        out_of_range |= x > highest_real || x < lowest_real;
        if (to.bytes < 4 || (to.bytes == 4 && to.kind == SIGNED)) {
            return u32(trunc32(x));
        }
        if (to.bytes == 8 && to.kind == UNSIGNED && x >= TWO_TO_63) {
            return trunc64(x - TWO_TO_63) ^ SIGN_64;
        }
        return trunc64(x);
    }

    // A NaN keeps its sign and the top of its payload, and becomes quiet.
    DEVICE u64 double_to_float(u64 bits, double x) {
        const u32 sign = u32(bits >> 32) & 1u << 31;
        if (is_nan(bits, 8)) {
            return sign | 0x7fc00000 | (u32(bits >> 29) & 0x3fffff);
        }
        out_of_range |= fabs(x) > 0x1.fffffep127;
        // x86-64 flushes what is still subnormal after rounding to 24 bits.
        return flush.results && fabs(x) < 0x1.ffffffp-127 ? sign : __float_as_uint(float(x));
    }

    DEVICE u64 float_to_double(u64 bits, double x) {
        const u64 nan = bits >> 31 << 63 | 0x7ff8ull << 48 | (bits & 0x3fffff) << 29;
        return is_nan(bits, 4) ? nan : u64(__double_as_longlong(x));
    }

    DEVICE u64 cast(u64 bits) {
        if (from.kind != REAL) {
            return from_integer(bits);
        }
        if (to.kind == REAL && to.bytes == from.bytes) {
            return bits;
        }
        if (flush.inputs && is_subnormal(bits, from.bytes)) {
            bits ^= magnitude_of(bits, from.bytes);
        }
        const double x = widened(bits, from.bytes);
        out_of_range |= fabs(x) >= out_of_range_from;
        if (to.kind != REAL) {
            return real_to_integer(x);
        }
        return to.bytes == 4 ? double_to_float(bits, x) : float_to_double(bits, x);
    }
};
