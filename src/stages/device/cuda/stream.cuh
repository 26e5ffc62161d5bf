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

// Consecutive bytes, as many as one instruction can load.
struct alignas(16) Group {
    u32 words[4];

    // The four bytes from some way into a word. Past the last word, they wrap around to the first.
    DEVICE u32 four_at(u32 word, u32 skipped_bytes) const {
        return shifted(words[word], words[(word + 1) % 4], 8 * skipped_bytes);
    }
};

constexpr u32 GROUP_BYTES = sizeof(Group);

// Consecutive bytes of a stream that lie at equal steps in the chunk's data.
struct Strided {
    const u8 *first;
    u32 step;
    u32 count;

    DEVICE u32 four_at(u32 at) const {
        const u8 *bytes = first + u64(at) * step;
        const u64 wide_step = step;
        return __byte_perm(__byte_perm(bytes[0], bytes[wide_step], 0x40),
                           __byte_perm(bytes[2 * wide_step], bytes[3 * wide_step], 0x40), 0x5410);
    }
};

struct Stream {
    const u8 *data;
    u32 data_bytes;
    u32 planes;
    u32 plane_bytes;
    // The elements that have no part in the checksum.
    u32 whole_elements;
    u32 checksum;

    DEVICE Stream(const Batch &batch, const Chunk &chunk)
        : data(view<const u8>(chunk.data)), data_bytes(batch.data_bytes),
          planes(batch.planes), plane_bytes(max(1u, batch.plane_bytes)),
          whole_elements(batch.data_bytes / batch.planes),
          checksum(batch.bytes > batch.data_bytes ? fletcher32_of(chunk) : 0) {}

    DEVICE u8 unshuffled(u32 at) const {
        return at < data_bytes ? data[at] : u8(checksum >> 8 * (at - data_bytes));
    }

    // Where in the data a byte of the stream comes from. The checksum counts as following the data.
    DEVICE u32 source_of(u32 at) const {
        return at < planes * plane_bytes ? at % plane_bytes * planes + at / plane_bytes : at;
    }

    DEVICE u8 byte_at(u32 at) const {
        return unshuffled(source_of(at));
    }

    // The bytes from a position to the end of its plane. They stop short of the checksum.
    DEVICE Strided rest_of_plane(u32 at) const {
        const u32 element = at % plane_bytes;
        const u32 elements = min(plane_bytes, whole_elements);
        const bool inside = at < planes * plane_bytes && element < elements;
        return Strided{data + (element * planes + at / plane_bytes), planes,
                       inside ? elements - element : 0};
    }

    // The group at a position, with zeros for the bytes from `end` on.
    DEVICE Group group_at(u32 at, u32 end) const {
        const Strided bytes = rest_of_plane(at);
        Group group;
        if (bytes.count < GROUP_BYTES || at + GROUP_BYTES > end) {
            // Byte by byte, each shifted in from the top.
            group = Group{};
            KEEP_LOOP
            for (u32 next = at; next < at + GROUP_BYTES; next++) {
                for (u32 i = 0; i < 3; i++) {
                    group.words[i] = shifted(group.words[i], group.words[i + 1], 8);
                }
                group.words[3] = shifted(group.words[3], next < end ? byte_at(next) : 0, 8);
            }
            return group;
        }
        // Whole elements are loaded wide, and this plane's byte is picked from each.
        const u32 plane = at / plane_bytes;
        const Group *wide = reinterpret_cast<const Group *>(bytes.first - plane);
        const bool aligned = reinterpret_cast<u64>(wide) % GROUP_BYTES == 0;
        if (aligned && planes == 1) {
            group = wide[0];
        } else if (aligned && planes == 2) {
            const u32 pick = 0x6420 + 0x1111 * plane;
            for (u32 i = 0; i < 2; i++) {
                const Group elements = wide[i];
                group.words[2 * i] = __byte_perm(elements.words[0], elements.words[1], pick);
                group.words[2 * i + 1] = __byte_perm(elements.words[2], elements.words[3], pick);
            }
        } else if (aligned && planes == 4) {
            const u32 pick = 0x40 + 0x11 * plane;
            for (u32 i = 0; i < 4; i++) {
                const Group elements = wide[i];
                const u32 low = __byte_perm(elements.words[0], elements.words[1], pick);
                const u32 high = __byte_perm(elements.words[2], elements.words[3], pick);
                group.words[i] = __byte_perm(low, high, 0x5410);
            }
        } else {
            for (u32 i = 0; i < 4; i++) {
                group.words[i] = bytes.four_at(4 * i);
            }
        }
        return group;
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
