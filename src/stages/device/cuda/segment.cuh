// The unit of the deflate encoder: a piece of a chunk that one block compresses alone.
#pragma once

#include "stream.cuh"

constexpr u32 MIN_MATCH = 3;
constexpr u32 MAX_MATCH = 258;
constexpr u32 MAX_DISTANCE = 32768;

constexpr u32 DEFLATE_THREADS = 128;
// The bytes that one thread parses. One longest match, so that a long run is cut nowhere else.
constexpr u32 LANE_BYTES = MAX_MATCH;
constexpr u32 SEGMENT_BYTES = DEFLATE_THREADS * LANE_BYTES;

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

DEVICE u32 segment_bytes_of_block(const Batch &batch) {
    return min(SEGMENT_BYTES, batch.bytes - piece_of_block(batch) * SEGMENT_BYTES);
}

// This block's scratch. It holds the hash chains first, and then the compressed segment.
DEVICE u8 *slot_of_block(const Batch &batch) {
    const u64 slot = chunk_of_block(batch).target + u64(piece_of_block(batch)) * 2 * SEGMENT_BYTES;
    return view<u8>(slot);
}

// A segment's bytes in shared memory.
struct Text {
    // Reads of four bytes may run past the end; what they find there is never used.
    u32 words[SEGMENT_BYTES / 4 + 2];

    DEVICE u8 &operator[](u32 at) {
        return reinterpret_cast<u8 *>(words)[at];
    }

    DEVICE u32 four_at(u32 at) const {
        return __funnelshift_r(words[at / 4], words[at / 4 + 1], at % 4 * 8);
    }
};
