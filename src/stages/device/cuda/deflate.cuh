// Compresses each segment into deflate blocks that start and end on a byte boundary.
#pragma once

#include "codes.cuh"

constexpr u32 STORED_HEADER_BYTES = 5;

struct Output {
    Codes codes;
    Offsets lane_offsets;
};

struct DeflateShared {
    Text text;
    // In the order of their use. The index serves the survey, and later holds the history.
    union {
        u32 histogram[256];
        Index index;
        Linker linker;
        Output output;
    };
    // The census is read for the last time before the parse.
    union {
        Census census;
        u16 lane_ends[DEFLATE_THREADS];
    };
    u32 adler[2];
};

// Reads the segment, and adds its share to the chunk's Adler-32. Of n bytes, byte k counts once in
// the first sum and n - k times in the second.
DEVICE void load_segment(DeflateShared &shared, const Batch &batch, const Segment &segment) {
    u32 plain = 0;
    u64 weighted = 0;
    // A match may be compared as far as 7 bytes past the end.
    share_out((segment.bytes + 7) / GROUP_BYTES + 1, [&](u32 index) {
        const u32 at = segment.begin + index * GROUP_BYTES;
        const Group group = segment.stream.group_at(at, segment.begin + segment.bytes);
        shared.text.groups[index] = group;
        u32 sum = 0;
        u32 sum_by_offset = 0;
        for (u32 i = 0; i < 4; i++) {
            sum = add_byte_products(group.words[i], 0x01010101u, sum);
            const u32 offsets = 0x03020100u + 0x04040404u * i;
            sum_by_offset = add_byte_products(group.words[i], offsets, sum_by_offset);
        }
        plain += sum;
        weighted += u64(sum) * (batch.bytes - at) - sum_by_offset;
    });
    atomicAdd(&shared.adler[0], plain);
    atomicAdd(&shared.adler[1], u32(weighted % ADLER_MODULUS));
    __syncthreads();
    if (threadIdx.x < 2) {
        atomicAdd(&chunk_of_block(batch).adler[threadIdx.x], u64(shared.adler[threadIdx.x]));
    }
}

// Gives the length written to the slot, or 0 if storing the bytes is as short.
DEVICE u32 write_block(DeflateShared &shared, const Segment &segment, const Lane &lane, u8 *slot) {
    Codes &codes = shared.output.codes;
    zero(shared.output);
    __syncthreads();
    codes.count_tokens(lane, shared.text);
    bool fixed;
    const Offset header = codes.build(fixed);
    BitCounter counter{0};
    codes.put_lane(counter, lane, shared.text);
    const Offset tokens = shared.output.lane_offsets.place(counter.bits);

    // An empty stored block brings the next segment to a byte boundary: 3 zero bits, padding,
    // then 00 00 ff ff.
    const u32 bits = header.total + tokens.total;
    const bool pads = !segment.is_last && bits % 8 != 0;
    const u32 length = pads ? (bits + BLOCK_TYPE_BITS + 7) / 8 + 4 : (bits + 7) / 8;
    if (length >= segment.bytes + STORED_HEADER_BYTES) {
        return 0;
    }

    u32 *words = reinterpret_cast<u32 *>(slot);
    share_out((length + 3) / 4, [&](u32 word) { words[word] = 0; });
    __syncthreads();
    BitWriter header_writer(words, header.before);
    codes.put_header(header_writer, fixed, segment.is_last);
    header_writer.finish();
    BitWriter writer(words, header.total + tokens.before);
    codes.put_lane(writer, lane, shared.text);
    writer.finish();
    if (pads && threadIdx.x == 0) {
        BitWriter padding(words, 8 * (length - 2));
        padding.put(0xffff, 16);
        padding.finish();
    }
    return length;
}

// Gives the length written to the slot, or 0 if the segment is to be stored.
DEVICE u32 compress_segment(DeflateShared &shared, const Segment &segment, u8 *slot, u32 depth) {
    const Plan plan = survey(segment, shared.histogram, shared.index, shared.census);
    if (plan.way == Way::STORE) {
        return 0;
    }
    u32 matches[MAX_LANE_MATCHES];
    Lane lane(segment.bytes, matches);
    if (plan.way == Way::RUNS) {
        // The census is about to be overwritten.
        __syncthreads();
        lane.parse(RunFinder{segment, plan.literal_cost}, depth);
    } else {
        u16 *links = reinterpret_cast<u16 *>(slot);
        link_positions(segment, shared.census, shared.linker, links);
        if (segment.history_bytes != 0) {
            index_history(segment, shared.index);
        }
        const i32 budget = depth * BUDGET_PER_DEPTH;
        lane.parse(MatchFinder{segment, plan.literal_cost, links, shared.index, budget}, depth);
    }
    shared.lane_ends[threadIdx.x] = lane.end;
    __syncthreads();
    lane.trim(shared.lane_ends);
    return write_block(shared, segment, lane, slot);
}

DEVICE u32 store_segment(const Segment &segment, u8 *slot) {
    const u32 length = STORED_HEADER_BYTES + segment.bytes;
    const u32 sizes = segment.bytes | ~segment.bytes << 16;
    u32 *words = reinterpret_cast<u32 *>(slot);
    share_out((length + 3) / 4, [&](u32 word) {
        words[word] = word == 0   ? segment.is_last | sizes << 8
                      : word == 1 ? sizes >> 24 | segment.text.words[0] << 8
                                  : segment.text.four_at(4 * word - STORED_HEADER_BYTES);
    });
    return length;
}

// Needs whole warps, and a thread for every LONGEST_LANE bytes of a segment. Four blocks fill the
// shared memory of a recent GPU, and must not run out of registers first.
KERNEL(DEFLATE_THREADS, 4) ncgds_deflate(DeflateJob job) {
    SHARED(DeflateShared, shared);
    const Segment segment(job.batch, shared.text);
    u8 *slot = slot_of_block(job.batch);
    zero(shared.histogram);
    zero(shared.census);
    if (threadIdx.x == 0) {
        shared.text.margin = Group{};
        shared.adler[0] = shared.adler[1] = 0;
    }
    __syncthreads();
    u32 length = 0;
    if (segment.bytes != 0) {
        load_segment(shared, job.batch, segment);
        length = job.depth == 0 ? 0 : compress_segment(shared, segment, slot, job.depth);
    }
    if (length == 0) {
        length = store_segment(segment, slot);
    }
    if (threadIdx.x == 0) {
        view<u32>(job.lengths)[number_of_block(job.batch)] = length;
    }
}
