// The hash chains of a segment, which all threads build together.
//
// A chain is made of marks. A position's mark is the position plus 1, so that 0 can end the chain.
#pragma once

#include "survey.cuh"

constexpr u32 WARP = 32;

// Threads of a round whose positions have the same bucket are peers, and go by the number of the
// last of them. They find each other through this, which starts as all zeros.
struct alignas(Group) Peers {
    // By the last peer: the warps that have others, and in the upper half, what the bucket held
    // before the round.
    u32 summaries[DEFLATE_THREADS];
    // For each warp, 16 masks of its threads by the low digit of their last peer's number, and 16
    // by the high digit. The peers in a warp are where two masks agree.
    u32 masks[DEFLATE_THREADS];
};

constexpr u32 BUCKETS = TABLE_SLOTS - 2 * sizeof(Peers) / sizeof(u32);

struct Linker {
    // The mark of the latest position with each hash.
    u32 buckets[BUCKETS];
    // One round's are cleared while the next round's are filled.
    Peers peers[2];
};

// This thread's position in the round at hand. A round has one position for each thread. Those past
// the end of the segment take part with whatever they read, but nothing links to them.
struct Round {
    const u32 *word;
    u16 *link;
    u32 first_mark = 1;

    // These stay the same in every round.
    const u32 byte_shift = once(threadIdx.x * 8);
    const u32 first_of_warp = once(threadIdx.x / WARP * WARP);
    const u32 thread_bit = once(1u << threadIdx.x % WARP);
    const u32 earlier_threads = once(thread_bit - 1);
    const u32 warp_bit = once(1u << threadIdx.x / WARP);
    const u32 earlier_warps = once(warp_bit - 1);
    const u64 thread_offset = once(u64(threadIdx.x) * sizeof(u32));
    const u64 warp_offset = once(u64(first_of_warp) * sizeof(u32));
    const u64 round_bytes = once(u64(blockDim.x));
    const u64 round_link_bytes = once(round_bytes * sizeof(u16));

    // Where a thread finds its peers.
    struct Seat {
        u32 *by_low_digit;
        u32 *by_high_digit;
        u32 *summary;
    };

    DEVICE void finish(u32 earlier_mark) {
        *link = earlier_mark;
        word = bytes_on(word, round_bytes);
        link = bytes_on(link, round_link_bytes);
        first_mark += blockDim.x;
    }

    // `seen` is what the bucket held when this thread came. Whichever peer came first has seen the
    // latest position of the earlier rounds.
    DEVICE Seat join(Peers &peers, u32 last, u32 seen) const {
        u32 *masks = bytes_on(peers.masks, warp_offset);
        const Seat seat{masks + last % 16, masks + 16 + last / 16, &peers.summaries[last]};
        u32 summary = seen < first_mark ? seen << 16 : 0;
        // Nobody looks for the last. That spares noise most of these atomics.
        if (last != threadIdx.x) {
            atomicOr(seat.by_low_digit, thread_bit);
            atomicOr(seat.by_high_digit, thread_bit);
            summary |= warp_bit;
        }
        atomicOr(seat.summary, summary);
        return seat;
    }

    // The mark of the nearest earlier position in this thread's bucket.
    DEVICE u32 nearest_peer(const Seat &seat) const {
        const u32 in_own_warp = *seat.by_low_digit & *seat.by_high_digit & earlier_threads;
        if (in_own_warp != 0) {
            return first_mark + first_of_warp + highest_bit(in_own_warp);
        }
        const u32 warps = *seat.summary & earlier_warps;
        if (warps == 0) {
            return *seat.summary >> 16;
        }
        const u32 first_of_other = highest_bit(warps) * WARP;
        const i32 back = first_of_other - first_of_warp;
        const u32 in_other_warp = seat.by_low_digit[back] & seat.by_high_digit[back];
        return first_mark + first_of_other + highest_bit(in_other_warp);
    }

    // A position inside a run links straight to the value before it, and stays out of the buckets.
    // So a chain leads from the start of one run to the start of another, not through all of it.
    DEVICE void link_by_hash(Linker &linker, u32 side) {
        const u32 mark = first_mark + threadIdx.x;
        const u32 four = shifted(word[0], word[1], byte_shift);
        const bool in_run = ((four ^ shifted(word[-1], word[0], byte_shift)) & 0xffffff) == 0;
        u32 &bucket = linker.buckets[__umulhi(hash_of(four << 8), BUCKETS)];
        u32 seen;
        if (!in_run) {
            seen = atomicMax(&bucket, mark);
        }
        __syncthreads();
        Peers &next = linker.peers[1 - side];
        *bytes_on(next.summaries, thread_offset) = *bytes_on(next.masks, thread_offset) = 0;
        Seat seat;
        if (!in_run) {
            seat = join(linker.peers[side], bucket - first_mark, seen);
        }
        __syncthreads();
        finish(!in_run ? nearest_peer(seat) : is_one_byte(four) ? mark - 1 : mark - 4);
    }

    // A stretch that only continues a run needs no table, just the size of its value.
    DEVICE void link_in_run() {
        const u32 change = (word[0] ^ word[-1]) | (word[0] ^ word[-2]) | (word[0] ^ word[-3]);
        const u32 size = change != 0 ? GROUP_BYTES : is_one_byte(word[0]) ? 1 : 4;
        finish(first_mark + threadIdx.x - size);
    }
};

// Gives each position the mark of the nearest earlier one whose next three bytes hash alike. Four
// would make unshuffled floats up to 9% larger. The order of the threads does not matter.
DEVICE void link_positions(const Segment &segment, const Census &census, Linker &linker,
                           u16 *links) {
    zero(linker);
    __syncthreads();
    Round round{&segment.text.words[threadIdx.x / 4], &links[threadIdx.x]};
    const auto goes_on = [&] { return round.first_mark <= segment.bytes; };
    KEEP_LOOP
    for (const bool *is_varied = census.stretch_is_varied; goes_on(); is_varied++) {
        if (*is_varied) {
            round.link_by_hash(linker, 0);
            if (goes_on()) {
                round.link_by_hash(linker, 1);
            }
        } else {
            round.link_in_run();
            if (goes_on()) {
                round.link_in_run();
            }
        }
    }
    __syncthreads();
}

// Walks from a position to the earlier ones of its chain.
struct Chain {
    const u16 *link_of_mark;
    u32 first_mark;
    u32 mark;

    DEVICE Chain(const u16 *links, u32 at)
        : link_of_mark(links - 1), first_mark(at + 1), mark(at + 1) {}

    // From the first position. At the end of the chain, it reaches back before the segment.
    DEVICE u32 distance() const {
        return first_mark - mark;
    }

    DEVICE u32 next() {
        mark = link_of_mark[mark];
        return distance();
    }
};
