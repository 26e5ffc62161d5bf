// Shares the values of many strided windows among blocks and threads.
#pragma once

// The values that one block moves.
constexpr u32 WALK_TILE = 8192;
constexpr u32 WALK_THREADS = 256;

// One loop of a window. Steps count bytes.
struct Loop {
    i64 from_step;
    i64 to_step;
    u32 count;
    u32 flips;
};

// The memory that a window touches on one side, and where in it the first value lies.
struct Side {
    u64 address;
    u64 bytes;
    u64 first;
};

struct Part {
    Side from;
    Side to;
    u32 first_block;
    u32 values;
    // The window's loops in the launch's list, innermost first.
    u32 first_loop;
    u32 loop_count;
    u32 odd;
    // For a plain copy, the bytes in a value: 1, 2, 4, 8 or 16.
    u32 width;
};

struct Walk {
    u64 parts;
    u64 loops;
    u32 part_count;
    u32 loop_count;
};

DEVICE const Part &part_of_block(const Walk &walk) {
    const Part *parts = view<const Part>(walk.parts);
    u32 low = 0;
    u32 high = walk.part_count;
    while (high - low > 1) {
        u32 middle = (low + high) / 2;
        if (parts[middle].first_block <= blockIdx.x) {
            low = middle;
        } else {
            high = middle;
        }
    }
    return parts[low];
}

// Calls visit(from, to, odd) for this thread's values. Adjacent threads take adjacent values, and
// a thread divides only when it enters another row.
template <class Visit> DEVICE void for_each_value(const Walk &walk, const Part &part, Visit visit) {
    const u32 stride = blockDim.x;
    const u32 begin = (blockIdx.x - part.first_block) * WALK_TILE;
    const u32 end = begin + min(WALK_TILE, part.values - begin);
    const Loop *loops = view<const Loop>(walk.loops) + part.first_loop;
    const u8 *from_first = view<const u8>(part.from.address) + part.from.first;
    u8 *to_first = view<u8>(part.to.address) + part.to.first;
    const Loop row = loops[0];
    const u32 loop_count = part.loop_count;
    const u32 first_odd = part.odd;

    for (u32 value = begin + threadIdx.x; value < end;) {
        const u8 *from = from_first;
        u8 *to = to_first;
        u32 odd = first_odd;
        u32 rest = value / row.count;
        u32 column = value - rest * row.count;
        KEEP_LOOP
        for (u32 i = 1; i < loop_count; i++) {
            const Loop loop = loops[i];
            const u32 index = rest % loop.count;
            rest /= loop.count;
            from += index * loop.from_step;
            to += index * loop.to_step;
            odd ^= index & loop.flips;
        }
        const u32 row_end = value + min(end - value, row.count - column);
        KEEP_LOOP
        for (; value < row_end; value += stride, column += stride) {
            visit(from + column * row.from_step, to + column * row.to_step,
                  odd ^ (column & row.flips));
        }
    }
}
