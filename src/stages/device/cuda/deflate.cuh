// Compresses each segment into deflate blocks that start and end on a byte boundary.
#pragma once

#include "format.cuh"

constexpr u32 STORED_HEADER_BYTES = 5;

struct DeflateShared {
    Text text;
    union {
        u32 buckets[BUCKETS];
        Codes codes;
    };
    // Where each lane ends, and later how many bits it takes.
    u32 lanes[DEFLATE_THREADS];
    u32 adler[2];
};

// Reads the segment, and adds its share to the chunk's Adler-32. Of n bytes, byte k counts once in
// the first sum and n - k times in the second.
DEVICE void load_segment(DeflateShared &shared, const Batch &batch, u32 bytes) {
    Chunk &chunk = chunk_of_block(batch);
    const u32 begin = piece_of_block(batch) * SEGMENT_BYTES;
    const u32 total = batch.bytes;
    if (threadIdx.x < 2) {
        shared.adler[threadIdx.x] = 0;
    }
    __syncthreads();
    u32 plain = 0;
    u64 weighted = 0;
    Stream(batch, chunk).for_each(begin, begin + bytes, [&](u32 at, u32 byte) {
        shared.text[at - begin] = byte;
        plain += byte;
        weighted += u64(byte) * (total - at);
    });
    atomicAdd(&shared.adler[0], plain);
    atomicAdd(&shared.adler[1], u32(weighted % ADLER_MODULUS));
    __syncthreads();
    if (threadIdx.x < 2) {
        atomicAdd(&chunk.adler[threadIdx.x], u64(shared.adler[threadIdx.x]));
    }
}

DEVICE void build_codes(Codes &codes, const Lane &lane, Text &text) {
    lane.for_each_token(
        text, [&](u32 byte) { atomicAdd(&codes.literals.count[byte], 1u); },
        [&](Match match) {
            atomicAdd(&codes.literals.count[length_symbol(match.length).index], 1u);
            atomicAdd(&codes.distances.count[distance_symbol(match.distance).index], 1u);
        });
    if (threadIdx.x == 0) {
        codes.literals.count[END_OF_BLOCK] = 1;
    }
    __syncthreads();
    codes.literals.sort(threadIdx.x, DEFLATE_THREADS);
    codes.distances.sort(threadIdx.x, DEFLATE_THREADS);
    __syncthreads();
    // In different warps, so that they run side by side.
    if (threadIdx.x == 0) {
        codes.literals.choose_lengths();
    } else if (threadIdx.x == 32) {
        codes.distances.choose_lengths();
    }
    __syncthreads();
    if (threadIdx.x == 0) {
        codes.choose_kind();
    }
    __syncthreads();
}

// Gives the length written to the slot, or 0 if storing the bytes is as short.
DEVICE u32 compress_segment(DeflateShared &shared, u8 *slot, u32 bytes, u32 depth, bool last) {
    Codes &codes = shared.codes;
    u16 *links = reinterpret_cast<u16 *>(slot);
    link_positions(shared.text, bytes, shared.buckets, links);

    u32 matches[MAX_LANE_MATCHES];
    Lane lane;
    lane.matches = matches;
    lane.parse(shared.text, links, bytes, depth);
    shared.lanes[threadIdx.x] = lane.end;
    codes.literals.clear(threadIdx.x, DEFLATE_THREADS);
    codes.distances.clear(threadIdx.x, DEFLATE_THREADS);
    __syncthreads();
    lane.begin = threadIdx.x == 0 ? 0 : shared.lanes[threadIdx.x - 1];
    build_codes(codes, lane, shared.text);

    BitCounter counter{0};
    codes.put_lane(counter, lane, shared.text, last);
    shared.lanes[threadIdx.x] = counter.bits;
    __syncthreads();
    u32 bits_before = 0;
    u32 bits = 0;
    for (u32 i = 0; i < DEFLATE_THREADS; i++) {
        bits_before += i < threadIdx.x ? shared.lanes[i] : 0;
        bits += shared.lanes[i];
    }
    // An empty stored block brings the next segment to a byte boundary: 3 zero bits, padding,
    // then 00 00 ff ff.
    const bool pads = !last && bits % 8 != 0;
    const u32 length = pads ? (bits + 3 + 7) / 8 + 4 : (bits + 7) / 8;
    if (length >= bytes + STORED_HEADER_BYTES) {
        return 0;
    }

    u32 *words = reinterpret_cast<u32 *>(slot);
    for (u32 i = threadIdx.x; i < (length + 3) / 4; i += DEFLATE_THREADS) {
        words[i] = 0;
    }
    __syncthreads();
    BitWriter writer(words, bits_before);
    codes.put_lane(writer, lane, shared.text, last);
    writer.finish();
    if (pads && threadIdx.x == 0) {
        BitWriter padding(words, 8 * (length - 2));
        padding.put(0xffff, 16);
        padding.finish();
    }
    return length;
}

DEVICE u32 store_segment(Text &text, u8 *slot, u32 bytes, bool last) {
    if (threadIdx.x < STORED_HEADER_BYTES) {
        const u64 header = last | u64(bytes) << 8 | u64(bytes ^ 0xffff) << 24;
        slot[threadIdx.x] = u8(header >> 8 * threadIdx.x);
    }
    for (u32 at = threadIdx.x; at < bytes; at += DEFLATE_THREADS) {
        slot[STORED_HEADER_BYTES + at] = text[at];
    }
    return STORED_HEADER_BYTES + bytes;
}

// Needs exactly DEFLATE_THREADS threads a block.
KERNEL(DEFLATE_THREADS) ncgds_deflate(DeflateJob job) {
    SHARED(DeflateShared, shared);
    const u32 bytes = segment_bytes_of_block(job.batch);
    const bool last = piece_of_block(job.batch) + 1 == job.batch.blocks_per_chunk;
    u8 *slot = slot_of_block(job.batch);
    load_segment(shared, job.batch, bytes);
    u32 length = job.depth == 0 ? 0 : compress_segment(shared, slot, bytes, job.depth, last);
    if (length == 0) {
        length = store_segment(shared.text, slot, bytes, last);
    }
    if (threadIdx.x == 0) {
        view<u32>(job.lengths)[number_of_block(job.batch)] = length;
    }
}
