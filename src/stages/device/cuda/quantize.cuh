// The three quantize modes, on the bits of a float or a double.
#pragma once

#include "cast.cuh"

enum Mode : u32 { UNQUANTIZED, BIT_GROOM, BIT_ROUND, GRANULAR_BIT_ROUND };

// The doubles between two powers of two: 52 subnormal ranges, 2046 normal ones, and infinity.
constexpr u32 BINADES = 2099;

// Granular BitRound floors two expressions in log10 of the value, and CUDA's log10 is not the
// host's. Each floor changes at most once in a binade, so the host tells us where (granular.rs).
struct Binade {
    u64 one_more_digit_from;
    u64 one_bit_less_from;
    i32 digits;
    i32 bits;
};

struct Quantize {
    Mode mode;
    // The mantissa bits to keep; for Granular BitRound, the decimal digits.
    u32 keep;
    // The fill value, in the file's type.
    u64 fill;
    u64 binades;
    double bits_per_digit;
};

struct Quantizer {
    const Quantize &settings;
    const Binade *binades;
    u32 bytes;
    bool flushes;

    DEVICE u32 granular_bits(u64 bits) const {
        const u64 magnitude = __double_as_longlong(widened(magnitude_of(bits, bytes), bytes));
        const u32 exponent = magnitude >> 52;
        const Binade binade = binades[exponent != 0 ? exponent + 51 : 63 - __clzll(magnitude)];
        const u32 digits = u32(binade.digits) + (magnitude >= binade.one_more_digit_from);
        const u32 top = u32(binade.bits) - (magnitude >= binade.one_bit_less_from);
        const u32 quantum = trunc32(floor(settings.bits_per_digit * i32(digits - settings.keep)));
        const u32 span = top - quantum;
        return (i32(span) < 0 ? 0 - span : span) - 1;
    }

    DEVICE u64 quantize(u64 bits, u32 odd) const {
        const bool zero = magnitude_of(bits, bytes) == 0 || (flushes && is_subnormal(bits, bytes));
        if (zero || bits == settings.fill || is_nan(bits, bytes)) {
            return bits;
        }
        const u32 keep = settings.mode == GRANULAR_BIT_ROUND ? granular_bits(bits) : settings.keep;
        if (keep >= mantissa_bits(bytes)) {
            return bits;
        }
        const u64 dropped = (1ull << (mantissa_bits(bytes) - keep)) - 1;
        if (settings.mode == BIT_GROOM) {
            return odd ? bits | dropped : bits & ~dropped;
        }
        return (bits + (dropped + 1) / 2) & ~dropped;
    }
};
