// The unit of the deflate encoder: a piece of a chunk that one block compresses alone.
#pragma once

#include "stream.cuh"

constexpr u32 MIN_MATCH = 3;
constexpr u32 MAX_MATCH = 258;
constexpr u32 MAX_DISTANCE = 32768;

// A block may have fewer threads, in whole warps, if each still gets at most LONGEST_LANE bytes.
constexpr u32 DEFLATE_THREADS = 256;
constexpr u32 LONGEST_LANE = MAX_MATCH / 2;
constexpr u32 SEGMENT_BYTES = DEFLATE_THREADS * LONGEST_LANE;
static_assert(SEGMENT_BYTES % GROUP_BYTES == 0 && SEGMENT_BYTES >= MAX_DISTANCE);

constexpr u32 ADLER_MODULUS = 65521;

struct DeflateJob {
    Batch batch;
    // For ncgds_join, the address of each chunk's result.
    u64 results;
    // A u32 for each segment. ncgds_deflate writes its length, and the host replaces that with the
    // offset of its end in the chunk's result for ncgds_join.
    u64 lengths;
    // The hash chain links followed at each position. With 0, everything is stored.
    u32 depth;
    // The two bytes that start the zlib stream.
    u32 header;
};

// This block's scratch. It holds a link for each position first, and then the compressed segment.
DEVICE u8 *slot_of_block(const Batch &batch) {
    const u64 slot = chunk_of_block(batch).target + u64(piece_of_block(batch)) * 2 * SEGMENT_BYTES;
    return view<u8>(slot);
}

// A segment's bytes in shared memory, with zeros on both sides as far as a read may stray.
struct Text {
    Group margin;
    union {
        Group groups[SEGMENT_BYTES / GROUP_BYTES + 1];
        u32 words[sizeof groups / 4];
        u8 bytes[sizeof groups];
    };

    DEVICE u32 four_at(u32 at) const {
        return shifted(words[at / 4], words[at / 4 + 1], at * 8);
    }
};

// This block's segment. Its history is the MAX_DISTANCE bytes of the stream before it, which stay
// in global memory. The first segment of a chunk has none.
struct Segment {
    Text &text;
    Stream stream;
    // Its position in the stream.
    u32 begin;
    u32 bytes;
    u32 history_bytes;
    bool is_last;

    DEVICE Segment(const Batch &batch, Text &text)
        : text(text), stream(batch, chunk_of_block(batch)),
          begin(piece_of_block(batch) * SEGMENT_BYTES),
          bytes(min(SEGMENT_BYTES, batch.bytes - begin)),
          history_bytes(min(begin, MAX_DISTANCE)), is_last(begin + bytes == batch.bytes) {}

    // Calls visit(offset in the history, group) for this thread's share of the history.
    template <class Visit> DEVICE void for_each_group_of_history(Visit visit) const {
        share_out(history_bytes / GROUP_BYTES, [&](u32 index) {
            const u32 offset = index * GROUP_BYTES;
            visit(offset, stream.group_at(begin - MAX_DISTANCE + offset, begin));
        });
    }
};

DEVICE bool differ(const Group &left, const Group &right) {
    u32 difference = 0;
    for (u32 i = 0; i < 4; i++) {
        difference |= left.words[i] ^ right.words[i];
    }
    return difference != 0;
}

DEVICE bool is_one_byte(u32 word) {
    return word == shifted(word, word, 8);
}

// Whether a group is a run of one value of 1, 2, 4 or 8 bytes.
DEVICE bool is_run(const Group &group) {
    return group.words[0] == group.words[2] && group.words[1] == group.words[3];
}

// Zeroes something in shared memory, which must be aligned like a group.
template <class Value> DEVICE void zero(Value &value) {
    static_assert(sizeof(Value) % GROUP_BYTES == 0);
    Group *groups = reinterpret_cast<Group *>(&value);
    share_out(sizeof(Value) / GROUP_BYTES, [&](u32 i) { groups[i] = Group{}; });
}
