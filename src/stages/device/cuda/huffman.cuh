// Canonical Huffman codes of limited length, which all the threads of a block build together.
//
// The lengths are the best within their limit, by the package-merge algorithm. It starts with the
// list of the leaves, which are the symbols in use, sorted by count. At each level, neighbours in
// the list are added up in pairs, called packages, and those are merged with the leaves into the
// next list. With n leaves, the first 2n - 2 items of the last list are then unpacked, and a leaf's
// length is how often it occurs in them.
#pragma once

#include "stream.cuh"

// Starts as all zeros. Each step is shared among the threads, and needs a barrier before the next.
template <u32 SYMBOLS, u32 LIMIT> struct Huffman {
    static constexpr u32 SYMBOL_BITS = 9;
    // The sorted lists start with two zeros, so that every item has two before it.
    static constexpr u32 FIRST = 2;
    // Leaves are sorted in batches of so many.
    static constexpr u32 BATCH = 32;
    static constexpr u32 ROOM = (SYMBOLS + BATCH - 1) / BATCH * BATCH;
    static constexpr u32 MASK_WORDS = (SYMBOLS + 31) / 32;

    u32 count[SYMBOLS];
    union {
        // The symbols of the leaves, rarest first, until their lengths are known.
        u16 symbol_of_rank[SYMBOLS];
        // Bit-reversed, as deflate sends it.
        u16 code[SYMBOLS];
    };
    u8 length[SYMBOLS];
    // The number of symbols in use, and one more than the last that has a code.
    u32 used;
    u32 extent;
    // The sum of the counts.
    u32 total;

    // For each leaf, its count and then its symbol, in no order.
    alignas(Group) u32 keys[ROOM];
    // The counts of the leaves, rarest first.
    u16 leaves[FIRST + SYMBOLS];
    // Those of the level before, and those that are being made.
    u32 packages[2][FIRST + ROOM];
    // For each level and n, how many more than n of the first 2n items are leaves.
    u8 spare_leaves[LIMIT][SYMBOLS];
    // For each length, its symbols as a mask, and their number.
    u32 symbols_of_length[LIMIT + 1][MASK_WORDS];
    u32 per_length[LIMIT + 1];

    // The sorted batches borrow the room of packages that are not yet made.
    DEVICE u32 *batches() {
        return packages[0] + FIRST;
    }

    DEVICE void list_leaves() {
        share_out(SYMBOLS, [&](u32 symbol) {
            if (count[symbol] != 0) {
                keys[atomicAdd(&used, 1u)] = count[symbol] << SYMBOL_BITS | symbol;
                atomicAdd(&total, count[symbol]);
            }
        });
    }

    // Sorts each batch of keys by itself, and fills up the last with zeros at its front.
    DEVICE void sort_batches() {
        share_out(used, [&](u32 leaf) {
            const u32 key = keys[leaf];
            const u32 first = leaf / BATCH * BATCH;
            const Group *batch = reinterpret_cast<const Group *>(&keys[first]);
            u32 rank = first;
            for (u32 i = 0; i < BATCH / 4; i++) {
                const Group others = batch[i];
                for (u32 other : others.words) {
                    rank += (other - key) >> 31;
                }
            }
            batches()[rank] = key;
        });
    }

    // A leaf's rank is the sum of its ranks in all the batches.
    DEVICE void merge_batches() {
        const u32 leaf_count = used;
        share_out(leaf_count, [&](u32 leaf) {
            const u32 key = keys[leaf];
            u32 rank = 0;
            KEEP_LOOP
            for (u32 first = 0; first < leaf_count; first += BATCH) {
                const u32 *batch = batches() + first;
                const u32 *next = batch;
                for (u32 step = BATCH / 2; step != 0; step /= 2) {
                    next += next[step - 1] < key ? step : 0;
                }
                rank += u32(next - batch) + (*next < key);
            }
            // The zeros are no leaves.
            rank -= -leaf_count % BATCH;
            leaves[FIRST + rank] = key >> SYMBOL_BITS;
            symbol_of_rank[rank] = key % (1 << SYMBOL_BITS);
        });
    }

    // The longest that a code may be. Fewer levels than LIMIT save time, and next to nothing is
    // gained by a code longer than a symbol deserves that occurs once.
    DEVICE u32 levels() const {
        return min(min(LIMIT, max(used, 1u) - 1), highest_bit(total | 1) + 1);
    }

    // Makes a level's packages from the `earlier` ones of the level before. Gives their number.
    DEVICE u32 package(u32 leaf_count, u32 level, u32 earlier) {
        const u32 made = (leaf_count + earlier) / 2;
        const u16 *leaf = leaves + FIRST;
        const u32 *old = packages[level % 2] + FIRST;
        share_out(made, [&](u32 index) {
            // Bisects for the number of leaves among the items up to the end of this pair. They
            // are at least half, since each package outweighs the leaf of the same rank.
            const u32 items = 2 * (index + 1);
            u32 low = items - min(index + 1, earlier);
            u32 high = min(items, leaf_count);
            // Packages only get lighter from level to level, and often the number stays.
            if (index < earlier) {
                high = index + 1 + spare_leaves[level - 1][index];
            }
            KEEP_LOOP
            for (u32 middle = high - 1; low < high; middle = (low + high) / 2) {
                if (leaf[middle] <= old[items - middle - 1]) {
                    low = middle + 1;
                } else {
                    high = middle;
                }
            }
            const u16 *last_leaf = leaf + low - 1;
            const u32 *last_old = old + (items - low) - 1;
            const u32 alike = max(u32(last_leaf[0] + last_leaf[-1]), last_old[0] + last_old[-1]);
            packages[1 - level % 2][FIRST + index] = max(alike, last_leaf[0] + last_old[0]);
            spare_leaves[level][index] = low - (index + 1);
        });
        return made;
    }

    DEVICE void unpack_lengths() {
        const u32 leaf_count = used;
        if (leaf_count < 2) {
            // Some decoders refuse a code that is not complete.
            if (threadIdx.x == 0) {
                const u32 second = max(1, symbol_of_rank[0]);
                length[0] = length[second] = 1;
                extent = second + 1;
            }
            return;
        }
        share_out(leaf_count, [&](u32 rank) {
            u32 bits = 0;
            u32 pairs = leaf_count - 1;
            KEEP_LOOP
            for (u32 level = levels() - 1; pairs != 0; level--) {
                const u32 spare = spare_leaves[level][pairs - 1];
                if (rank >= pairs + spare) {
                    break;
                }
                bits++;
                pairs -= spare;
            }
            const u32 symbol = symbol_of_rank[rank];
            length[symbol] = bits;
            atomicMax(&extent, symbol + 1);
        });
    }

    DEVICE void group_by_length() {
        share_out(SYMBOLS, [&](u32 symbol) {
            const u32 bits = length[symbol];
            if (bits != 0) {
                atomicOr(&symbols_of_length[bits][symbol / 32], 1u << symbol % 32);
                atomicAdd(&per_length[bits], 1u);
            }
        });
    }

    DEVICE void assign_codes() {
        share_out(SYMBOLS, [&](u32 symbol) {
            const u32 bits = length[symbol];
            if (bits == 0) {
                return;
            }
            u32 value = 0;
            KEEP_LOOP
            for (u32 shorter = 1; shorter < bits; shorter++) {
                value = (value + per_length[shorter]) << 1;
            }
            const u32 *mask = symbols_of_length[bits];
            KEEP_LOOP
            for (u32 word = 0; word < symbol / 32; word++) {
                value += __popc(mask[word]);
            }
            value += __popc(mask[symbol / 32] & ((1u << symbol % 32) - 1));
            code[symbol] = __brev(value) >> (32 - bits);
        });
    }
};

// Turns the counts into lengths.
template <class Code> DEVICE void choose_lengths(Code &code) {
    code.list_leaves();
    __syncthreads();
    code.sort_batches();
    __syncthreads();
    code.merge_batches();
    __syncthreads();
    const u32 leaf_count = code.used;
    const u32 levels = code.levels();
    u32 packages = 0;
    KEEP_LOOP
    for (u32 level = 0; level < levels; level++) {
        packages = code.package(leaf_count, level, packages);
        __syncthreads();
    }
    code.unpack_lengths();
    __syncthreads();
}
