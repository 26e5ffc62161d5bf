// Joins the compressed segments of each chunk into one zlib stream (RFC 1950).
#pragma once

#include "segment.cuh"

constexpr u32 JOIN_THREADS = 256;
constexpr u32 ZLIB_HEADER_BYTES = 2;
constexpr u32 ADLER_BYTES = 4;

// One block a segment.
KERNEL(JOIN_THREADS) ncgds_join(DeflateJob job) {
    const Chunk &chunk = chunk_of_block(job.batch);
    const u32 piece = piece_of_block(job.batch);
    const bool last = piece + 1 == job.batch.blocks_per_chunk;
    const u32 *ends = view<const u32>(job.lengths);
    const u32 begin = piece == 0 ? ZLIB_HEADER_BYTES : ends[blockIdx.x - 1];
    const u32 end = ends[blockIdx.x];
    const u8 *slot = slot_of_block(job.batch);
    const u64 *results = view<const u64>(job.results);
    u8 *result = view<u8>(results[blockIdx.x / job.batch.blocks_per_chunk]);

    const u32 stride = blockDim.x;
    for (u32 at = begin + threadIdx.x; at < end; at += stride) {
        result[at] = slot[at - begin];
    }
    if (piece == 0 && threadIdx.x < ZLIB_HEADER_BYTES) {
        result[threadIdx.x] = u8(job.header >> 8 * (1 - threadIdx.x));
    }
    if (last && threadIdx.x < ADLER_BYTES) {
        // The first sum starts at 1, which the second sum counts once for each byte.
        const u32 low = (chunk.adler[0] + 1) % ADLER_MODULUS;
        const u32 high = (chunk.adler[1] + job.batch.bytes) % ADLER_MODULUS;
        result[end + threadIdx.x] = u8((high << 16 | low) >> 8 * (3 - threadIdx.x));
    }
}
