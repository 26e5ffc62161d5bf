// Indexes the bytes before a segment, so that matches can reach into them.
#pragma once

#include "index.cuh"

// In data that is not shuffled, whole words are the values, and the likeliest to repeat. Half of
// them are favoured, by this bit of their hash. To favour all would crowd out every other key.
constexpr u32 FAVOURING_BIT = 1 << 5;

// Enters the positions of the history under their next four bytes, as far as those lie within one
// group. A place is an offset in the history, so the latest stays.
DEVICE void index_history(const Segment &segment, Index &index) {
    index.clear();
    __syncthreads();
    segment.for_each_group_of_history([&](u32 offset, const Group &group) {
        if (is_run(group)) {
            // Only the start of a run, so that a match lines up with all of it.
            const u32 at = segment.begin - MAX_DISTANCE + offset;
            if (differ(group, segment.stream.group_at(at - GROUP_BYTES, at))) {
                index.enter(group.words[0], offset, true);
            }
            return;
        }
        for (u32 i = 0; i + 4 <= GROUP_BYTES; i++) {
            const u32 key = group.four_at(i / 4, i % 4);
            index.enter(key, offset + i, i % 4 == 0 && (hash_of(key) & FAVOURING_BIT) != 0);
        }
    });
    __syncthreads();
}
