// Gather and scatter of numbers, with conversion, quantizing and byte order in the same pass.
//
// The types are run-time values: every thread of a launch takes the same branches, and one kernel
// loads much faster than a hundred.
#pragma once

#include "quantize.cuh"
#include "walk.cuh"

struct ConvertJob {
    Walk walk;
    Quantize quantize;
    Type from;
    Type to;
    Flush flush;
    u32 swap_first;
    u32 swap_last;
    double out_of_range_from;
    // A u32 that is set to 1 if a value is out of range.
    u64 out_of_range;
};

DEVICE u64 load_number(const u8 *at, u32 bytes) {
    return bytes == 8   ? *reinterpret_cast<const u64 *>(at)
           : bytes == 4 ? *reinterpret_cast<const u32 *>(at)
           : bytes == 2 ? *reinterpret_cast<const u16 *>(at)
                        : *at;
}

DEVICE void store_number(u8 *at, u32 bytes, u64 bits) {
    if (bytes == 4) {
        *reinterpret_cast<u32 *>(at) = bits;
    } else if (bytes == 8) {
        *reinterpret_cast<u64 *>(at) = bits;
    } else if (bytes == 2) {
        *reinterpret_cast<u16 *>(at) = bits;
    } else {
        *at = bits;
    }
}

DEVICE u64 swapped(u64 bits, u32 bytes) {
    const u64 high = __byte_perm(u32(bits), 0, 0x0123);
    return (high << 32 | __byte_perm(u32(bits >> 32), 0, 0x0123)) >> (64 - 8 * bytes);
}

KERNEL(WALK_THREADS) ncgds_convert(ConvertJob job) {
    SHARED(u32, out_of_range);
    const bool granular = job.quantize.mode == GRANULAR_BIT_ROUND;
    const Binade *binades = granular ? view<const Binade>(job.quantize.binades) : nullptr;
    const Quantizer quantizer{job.quantize, binades, job.to.bytes, job.flush.inputs != 0};
    Caster caster(job.from, job.to, job.flush, job.out_of_range_from);
    if (threadIdx.x == 0) {
        out_of_range = 0;
    }
    __syncthreads();

    for_each_value(job.walk, part_of_block(job.walk), [&](const u8 *from, u8 *to, u32 odd) {
        u64 bits = load_number(from, job.from.bytes);
        bits = caster.cast(job.swap_first ? swapped(bits, job.from.bytes) : bits);
        if (job.quantize.mode != UNQUANTIZED) {
            bits = quantizer.quantize(bits, odd);
        }
        store_number(to, job.to.bytes, job.swap_last ? swapped(bits, job.to.bytes) : bits);
    });

    // The flag lies in host memory, so a block crosses the bus at most once.
    if (caster.out_of_range) {
        atomicOr(&out_of_range, 1u);
    }
    __syncthreads();
    if (threadIdx.x == 0 && out_of_range) {
        *view<u32>(job.out_of_range) = 1;
    }
}
