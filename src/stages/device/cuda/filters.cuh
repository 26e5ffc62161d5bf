// Fletcher32, and shuffle in both directions.
#pragma once

#include "stream.cuh"

constexpr u32 FILTER_THREADS = 256;
constexpr u32 CHECKSUM_TILE = 32768;
// The elements that one block shuffles.
constexpr u32 SHUFFLE_TILE = 4096;

struct Sums {
    u32 plain;
    u32 weighted;
};

// Adds up each chunk's Fletcher32. Of n big-endian words, word k counts once in the first sum and
// n - k times in the second, so that blocks need nothing from each other.
KERNEL(FILTER_THREADS) ncgds_checksum(Batch batch) {
    SHARED(Sums, sums);
    Chunk &chunk = chunk_of_block(batch);
    const u32 begin = piece_of_block(batch) * CHECKSUM_TILE;
    const u32 words = (batch.bytes + 1) / 2;
    if (threadIdx.x == 0) {
        sums = Sums{0, 0};
    }
    __syncthreads();

    u32 plain = 0;
    u64 weighted = 0;
    const u32 end = min(batch.bytes, begin + CHECKSUM_TILE);
    Stream(batch, chunk).for_each(begin, end, [&](u32 at, u32 byte) {
        const u32 share = at % 2 == 0 ? byte << 8 : byte;
        plain += share;
        weighted += u64(share) * (words - at / 2);
    });
    // The first sum is not reduced: it must stay above 0 once any byte is.
    atomicAdd(&sums.plain, plain);
    atomicAdd(&sums.weighted, u32(weighted % 65535));
    __syncthreads();
    if (threadIdx.x == 0) {
        atomicAdd(&chunk.fletcher[0], u64(sums.plain));
        atomicAdd(&chunk.fletcher[1], u64(sums.weighted));
    }
}

// Calls move(plain, shuffled) with both positions of each of this thread's bytes. A block takes
// every plane of its elements, so that it fetches their cache lines once.
template <class Move> DEVICE void for_each_shuffled(const Batch &batch, Move move) {
    const u32 stride = blockDim.x;
    const u32 piece = piece_of_block(batch);
    const u32 begin = piece * SHUFFLE_TILE;
    const u32 end = min(batch.plane_bytes, begin + SHUFFLE_TILE);
    const u32 planes = batch.planes;
    const u32 plane_bytes = batch.plane_bytes;
    for (u32 element = begin + threadIdx.x; element < end; element += stride) {
        for (u32 plane = 0; plane < planes; plane++) {
            move(element * planes + plane, plane * plane_bytes + element);
        }
    }
    if (piece == 0) {
        KEEP_LOOP
        for (u32 at = planes * plane_bytes + threadIdx.x; at < batch.bytes; at += stride) {
            move(at, at);
        }
    }
}

// Writes out the stream of a chunk that is not compressed.
KERNEL(FILTER_THREADS) ncgds_shuffle(Batch batch) {
    const Chunk &chunk = chunk_of_block(batch);
    const Stream stream(batch, chunk);
    u8 *result = view<u8>(chunk.target);
    for_each_shuffled(batch, [&](u32 plain, u32 shuffled) {
        result[shuffled] = stream.unshuffled(plain);
    });
}

KERNEL(FILTER_THREADS) ncgds_unshuffle(Batch batch) {
    const Chunk &chunk = chunk_of_block(batch);
    const u8 *data = view<const u8>(chunk.data);
    u8 *result = view<u8>(chunk.target);
    for_each_shuffled(batch, [&](u32 plain, u32 shuffled) { result[plain] = data[shuffled]; });
}
