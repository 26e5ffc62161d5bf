// Gather, scatter and fill of bytes that need no conversion.
#pragma once

#include "walk.cuh"

struct alignas(16) Quad {
    u64 low;
    u64 high;
};

template <class T> DEVICE void copy_as(const Walk &walk, const Part &part) {
    for_each_value(walk, part, [](const u8 *from, u8 *to, u32) {
        *reinterpret_cast<T *>(to) = *reinterpret_cast<const T *>(from);
    });
}

KERNEL(WALK_THREADS) ncgds_copy(Walk walk) {
    const Part &part = part_of_block(walk);
    switch (part.width) {
    case 16:
        return copy_as<Quad>(walk, part);
    case 8:
        return copy_as<u64>(walk, part);
    case 4:
        return copy_as<u32>(walk, part);
    case 2:
        return copy_as<u16>(walk, part);
    default:
        return copy_as<u8>(walk, part);
    }
}
