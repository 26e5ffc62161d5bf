// Chooses how much work a segment is worth, from its histogram and a sample of its repeats.
#pragma once

#include "index.cuh"
#include "segment.cuh"

// Store the bytes as they are; code them, with runs as the only matches; or search for matches.
enum class Way { STORE, RUNS, SEARCH };

// Estimates of size are in sixteenths of a bit.
constexpr u32 BIT = 16;
constexpr u32 CHEAPEST_LITERAL = 4 * BIT;

struct Plan {
    Way way;
    // About what a literal costs.
    u32 literal_cost;
};

// What the threads add up. It starts at zero.
struct alignas(Group) Census {
    // The groups that do more than continue a run. Only their bytes are in the histogram.
    u32 varied_groups;
    // Of the histogram: the sum of each count squared, and of each count times its logarithm.
    u32 squares;
    u32 logarithms;
    // Of the probes.
    u32 probes_in_runs;
    u32 repeats;
    // Whether there is a varied group in each stretch, which has two bytes for each thread.
    bool stretch_is_varied[(LONGEST_LANE + 1) / 2];
};

// The logarithm to base 2, times BIT, with a straight line between powers of two.
DEVICE u32 logarithm(u32 count) {
    const u32 zeros = __clz(count);
    return (30 - zeros) * BIT + (count << zeros >> 27);
}

// Calls visit(index, group) for this thread's share of the whole groups that do more than continue
// a run. Leaving the runs out also keeps a warp's atomics from all meeting at one address.
template <class Visit> DEVICE void for_each_varied_group(const Segment &segment, Visit visit) {
    const Text &text = segment.text;
    share_out(segment.bytes / GROUP_BYTES, [&](u32 index) {
        const Group group = text.groups[index];
        if (index == 0 || differ(group, text.groups[index - 1])) {
            visit(index, group);
        }
    });
}

// The histogram has half of each varied group.
constexpr u32 COUNTED_PER_GROUP = GROUP_BYTES / 2;

// `counts` must be zero.
DEVICE void take_histogram(const Segment &segment, u32 (&counts)[256], Census &census) {
    u32 varied_groups = 0;
    for_each_varied_group(segment, [&](u32 number, const Group &group) {
        varied_groups++;
        census.stretch_is_varied[number * GROUP_BYTES / (2 * blockDim.x)] = true;
        const bool is_even = number % 2 == 0;
        const u32 half[] = {is_even ? group.words[0] : group.words[2],
                            is_even ? group.words[1] : group.words[3]};
        for (u32 i = 0; i < COUNTED_PER_GROUP; i++) {
            atomicAdd(&counts[__byte_perm(half[i / 4], 0, 0x4440 + i % 4)], 1u);
        }
    });
    atomicAdd(&census.varied_groups, varied_groups);
    __syncthreads();
    share_out(256, [&](u32 byte) {
        const u32 count = counts[byte];
        if (count != 0) {
            atomicAdd(&census.squares, count * count);
            atomicAdd(&census.logarithms, count * logarithm(count));
        }
    });
    __syncthreads();
}

constexpr u32 PROBES_PER_GROUP = 4;

// Counts the probes that lie in a run, and the others whose three bytes have occurred before, in
// the segment or its history.
//
// One position in each word enters the index, and each group is probed at four in a row. Both
// choices vary from group to group, so that no regular pattern can hide.
DEVICE void count_repeats(const Segment &segment, Index &index, Census &census) {
    // Places count backwards from the end of a whole segment, so the earliest stays.
    const auto place_at = [](i32 at) { return SEGMENT_BYTES - at; };
    const auto enter = [&](i32 at, const Group &group) {
        const u32 skipped = hash_of(at) >> 30;
        for (u32 i = 0; i < 4; i++) {
            index.enter(group.four_at(i, skipped) << 8, place_at(at + skipped + 4 * i), false);
        }
    };
    index.clear();
    __syncthreads();
    segment.for_each_group_of_history([&](u32 offset, const Group &group) {
        if (!is_run(group)) {
            enter(offset - MAX_DISTANCE, group);
        }
    });
    for_each_varied_group(segment, [&](u32 number, const Group &group) {
        enter(number * GROUP_BYTES, group);
    });
    __syncthreads();
    u32 in_runs = 0;
    u32 repeats = 0;
    for_each_varied_group(segment, [&](u32 number, const Group &) {
        const u32 word = 4 * number + (hash_of(number * number) >> 30);
        for (u32 i = 0; i < PROBES_PER_GROUP; i++) {
            const u32 four = segment.text.four_at(4 * word + i);
            const u32 place = index.place_of(four << 8);
            const bool in_run = (four ^ four >> 8) << 16 == 0;
            in_runs += in_run;
            repeats += !in_run && place < Index::PLACES && place > place_at(4 * word + i);
        }
    });
    atomicAdd(&census.probes_in_runs, in_runs);
    atomicAdd(&census.repeats, repeats);
    __syncthreads();
}

// Two bytes of noise are equal once in 256 times. Bytes are stored if they are equal at most once
// in this many times, which forgoes about 0.5% of their size.
constexpr u32 NOISE_ODDS = 244;
// If they are equal more often than this, repeats by chance would hide those that are worth having.
constexpr u32 SAMPLING_ODDS = 64;
// A search is made if one probe in this many finds a repeat, beyond what chance explains. The index
// holds about one position in 16, so that is when 1.5% of the bytes repeat.
constexpr u32 PROBES_PER_REPEAT = 1024;

// `counts` must be zero, and may share its memory with `index`.
DEVICE Plan survey(const Segment &segment, u32 (&counts)[256], Index &index, Census &census) {
    take_histogram(segment, counts, census);
    const u32 varied_groups = census.varied_groups;
    const u32 counted = varied_groups * COUNTED_PER_GROUP;
    // The first group always counts as varied, and a run may start anywhere in it.
    if (varied_groups <= 2) {
        return Plan{Way::RUNS, CHEAPEST_LITERAL};
    }
    // Matches take out the common bytes, so those that remain cost more than the average.
    const u32 entropy = logarithm(counted) - census.logarithms / counted;
    const u32 literal_cost = max(entropy + BIT, CHEAPEST_LITERAL);
    // Two of the bytes are equal once in so many times.
    const u32 odds = counted * (counted - 1) / max(1u, census.squares - counted);
    if (odds < SAMPLING_ODDS) {
        return Plan{Way::SEARCH, literal_cost};
    }
    count_repeats(segment, index, census);
    const u32 probes = varied_groups * PROBES_PER_GROUP;
    const u32 keys = min(TABLE_SLOTS, segment.history_bytes / 4 + varied_groups * 4);
    const u32 by_chance = probes * keys / odds / odds / odds;
    if (census.repeats > by_chance + probes / PROBES_PER_REPEAT) {
        return Plan{Way::SEARCH, literal_cost};
    }
    const u32 in_runs = (segment.bytes / GROUP_BYTES - varied_groups) * GROUP_BYTES +
                        census.probes_in_runs * (GROUP_BYTES / PROBES_PER_GROUP);
    const bool has_runs = in_runs > segment.bytes / 256;
    return Plan{odds >= NOISE_ODDS && !has_runs ? Way::STORE : Way::RUNS, literal_cost};
}
