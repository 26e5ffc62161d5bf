// A chunk as the next filter sees it: with its checksum appended and its bytes shuffled.
//
// Both are applied while reading, so neither costs a pass over memory or a buffer of its own.
#pragma once

// One chunk of a launch. The sums start at zero, and blocks add their shares to them.
struct Chunk {
    u64 data;
    // Where the kernel writes: the result, or for deflate its scratch.
    u64 target;
    u64 fletcher[2];
    u64 adler[2];
};

// What the chunks of a launch have in common.
struct Batch {
    u64 chunks;
    u32 chunk_count;
    u32 blocks_per_chunk;
    u32 data_bytes;
    // data_bytes, and 4 more with a checksum.
    u32 bytes;
    // The shuffled part is `planes` planes of `plane_bytes` each. Bytes after it stay in place.
    u32 planes;
    u32 plane_bytes;
    // A batch may take several launches. These are the blocks of the earlier ones.
    u32 blocks_before;
    u32 unused;
};

// This block's number within the batch.
DEVICE u32 number_of_block(const Batch &batch) {
    return batch.blocks_before + blockIdx.x;
}

DEVICE Chunk &chunk_of_block(const Batch &batch) {
    return view<Chunk>(batch.chunks)[number_of_block(batch) / batch.blocks_per_chunk];
}

// This block's number within its chunk.
DEVICE u32 piece_of_block(const Batch &batch) {
    return number_of_block(batch) % batch.blocks_per_chunk;
}

// HDF5 folds its sums with an end-around carry, which gives 0 only if every byte is 0.
DEVICE u32 fletcher32_of(const Chunk &chunk) {
    if (chunk.fletcher[0] == 0) {
        return 0;
    }
    const u32 low = (chunk.fletcher[0] + 65534) % 65535 + 1;
    const u32 high = (chunk.fletcher[1] + 65534) % 65535 + 1;
    return high << 16 | low;
}

struct Stream {
    const u8 *data;
    u32 data_bytes;
    u32 planes;
    u32 plane_bytes;
    u32 checksum;

    DEVICE Stream(const Batch &batch, const Chunk &chunk)
        : data(view<const u8>(chunk.data)), data_bytes(batch.data_bytes),
          planes(batch.planes), plane_bytes(batch.plane_bytes),
          checksum(batch.bytes > batch.data_bytes ? fletcher32_of(chunk) : 0) {}

    DEVICE u8 unshuffled(u32 at) const {
        return at < data_bytes ? data[at] : u8(checksum >> 8 * (at - data_bytes));
    }

    // Calls visit(position, byte) for this thread's share of the positions from begin to end.
    template <class Visit> DEVICE void for_each(u32 begin, u32 end, Visit visit) const {
        const u32 stride = blockDim.x;
        const u32 shuffled_end = min(end, planes * plane_bytes);
        u32 at = begin + threadIdx.x;
        while (at < shuffled_end) {
            const u32 plane = at / plane_bytes;
            const u32 plane_start = plane * plane_bytes;
            const u32 plane_end = min(shuffled_end, plane_start + plane_bytes);
            for (; at < plane_end; at += stride) {
                visit(at, unshuffled((at - plane_start) * planes + plane));
            }
        }
        KEEP_LOOP
        for (; at < end; at += stride) {
            visit(at, unshuffled(at));
        }
    }
};
