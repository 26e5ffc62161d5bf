// The codes of one deflate block, and the header that describes them.
#pragma once

#include "format.cuh"
#include "huffman.cuh"
#include "lane.cuh"
#include "offsets.cuh"

constexpr u32 BLOCK_TYPE_BITS = 3;

// Starts as all zeros. All threads call each function together.
struct Codes {
    static constexpr u32 MOST_LISTED = LITERAL_SYMBOLS + DISTANCE_SYMBOLS;
    // In `runs`, a length that an earlier entry stands for.
    static constexpr u32 COVERED = 31;

    Huffman<LITERAL_SYMBOLS, 15> literals;
    Huffman<DISTANCE_SYMBOLS, 15> distances;
    Huffman<LENGTH_SYMBOLS, 7> lengths;
    // The header lists the lengths of the first two codes. This mask has the places in that list
    // where a run of equal lengths starts, and its end.
    u32 run_starts[MOST_LISTED / 32 + 1];
    // The list, run-length encoded: at each place a symbol, and its extra bits << 5.
    u16 runs[MOST_LISTED];
    // How many bits shorter the symbols are than with the fixed codes.
    i32 saving;
    Offsets header_offsets;

    DEVICE void count_tokens(const Lane &lane, const Text &text) {
        lane.for_each_token(
            text, [&](u32 byte) { atomicAdd(&literals.count[byte], 1u); },
            [&](Match match) {
                atomicAdd(&literals.count[length_symbol(match.length).index], 1u);
                atomicAdd(&distances.count[distance_symbol(match.distance).index], 1u);
            });
        if (threadIdx.x == 0) {
            literals.count[END_OF_BLOCK] = 1;
        }
        __syncthreads();
    }

    DEVICE u32 listed() const {
        return literals.extent + distances.extent;
    }

    DEVICE u32 length_at(u32 place) const {
        const u32 extent = literals.extent;
        return place < extent ? literals.length[place] : distances.length[place - extent];
    }

    // The entry of `runs` at a place.
    DEVICE u32 run_at(u32 place) const {
        const u32 up_to_place = ~0u >> (31 - place % 32);
        u32 word = place / 32;
        u32 mask = run_starts[word] & up_to_place;
        KEEP_LOOP
        while (mask == 0) {
            mask = run_starts[--word];
        }
        const u32 start = 32 * word + highest_bit(mask);
        word = place / 32;
        mask = run_starts[word] & ~up_to_place;
        KEEP_LOOP
        while (mask == 0) {
            mask = run_starts[++word];
        }
        const u32 end = 32 * word + __ffs(mask) - 1;

        // A length other than zero is spelled out once. The repeats are cut into longest pieces.
        const u32 bits = length_at(place);
        if (bits != 0 && place == start) {
            return bits;
        }
        const u32 into_piece = bits == 0 ? (place - start) % 138 : (place - start - 1) % 6;
        const u32 piece = min(end - place + into_piece, bits == 0 ? 138u : 6u);
        if (piece < 3) {
            return bits;
        }
        if (into_piece != 0) {
            return COVERED;
        }
        return bits != 0 ? 16 | (piece - 3) << 5
               : piece < 11 ? 17 | (piece - 3) << 5
                            : 18 | (piece - 11) << 5;
    }

    DEVICE void describe_lengths() {
        const u32 places = listed();
        share_out(places + 1, [&](u32 place) {
            if (place == 0 || place == places || length_at(place) != length_at(place - 1)) {
                atomicOr(&run_starts[place / 32], 1u << place % 32);
            }
        });
        __syncthreads();
        share_out(places, [&](u32 place) {
            const u32 run = run_at(place);
            runs[place] = run;
            if (run != COVERED) {
                atomicAdd(&lengths.count[run % 32], 1u);
            }
        });
        __syncthreads();
        choose_lengths(lengths);
    }

    DEVICE void add_up_saving() {
        i32 bits = 0;
        share_out(LITERAL_SYMBOLS, [&](u32 symbol) {
            bits += literals.count[symbol] * (fixed_literal_bits(symbol) - literals.length[symbol]);
        });
        share_out(DISTANCE_SYMBOLS, [&](u32 symbol) {
            bits += distances.count[symbol] * (FIXED_DISTANCE_BITS - distances.length[symbol]);
        });
        atomicAdd(&saving, bits);
    }

    // Makes the dynamic codes for the counts, or the fixed ones if they are as short. Gives the
    // place of this thread's share of the header.
    DEVICE Offset build(bool &fixed) {
        choose_lengths(literals);
        choose_lengths(distances);
        add_up_saving();
        describe_lengths();
        BitCounter counter{0};
        put_header(counter, false, false);
        Offset header = header_offsets.place(counter.bits);
        fixed = saving <= i32(header.total - BLOCK_TYPE_BITS);
        if (fixed) {
            header = Offset{0, BLOCK_TYPE_BITS};
            share_out(LITERAL_SYMBOLS, [&](u32 i) { literals.length[i] = fixed_literal_bits(i); });
            share_out(DISTANCE_SYMBOLS, [&](u32 i) { distances.length[i] = FIXED_DISTANCE_BITS; });
        }
        // Each thread reads here only the lengths that it has just set.
        literals.group_by_length();
        distances.group_by_length();
        lengths.group_by_length();
        __syncthreads();
        literals.assign_codes();
        distances.assign_codes();
        lengths.assign_codes();
        __syncthreads();
        return header;
    }

    // This thread's share of the header.
    template <class Sink> DEVICE void put_header(Sink &sink, bool fixed, bool last) const {
        if (threadIdx.x == 0) {
            sink.put(last | (fixed ? 1 : 2) << 1, BLOCK_TYPE_BITS);
        }
        if (fixed) {
            return;
        }
        if (threadIdx.x == 0) {
            u32 own = LENGTH_SYMBOLS;
            KEEP_LOOP
            while (own > 4 && lengths.length[listed_at(own - 1)] == 0) {
                own--;
            }
            sink.put((literals.extent - 257) | (distances.extent - 1) << 5 | (own - 4) << 10, 14);
            KEEP_LOOP
            for (u32 place = 0; place < own; place++) {
                sink.put(lengths.length[listed_at(place)], 3);
            }
        }
        const u32 share = (listed() + blockDim.x - 1) / blockDim.x;
        const u32 end = min(listed(), (threadIdx.x + 1) * share);
        KEEP_LOOP
        for (u32 place = threadIdx.x * share; place < end; place++) {
            const u32 symbol = runs[place] % 32;
            const u32 extra_bits = symbol < 16 ? 0 : symbol == 18 ? 7 : symbol - 14;
            if (symbol != COVERED) {
                put_symbol(sink, lengths, Symbol{symbol, u32(runs[place]) >> 5, extra_bits});
            }
        }
    }

    // This thread's share of the tokens. The last thread adds the end of the block.
    template <class Sink>
    DEVICE void put_lane(Sink &sink, const Lane &lane, const Text &text) const {
        lane.for_each_token(
            text, [&](u32 byte) { put_symbol(sink, literals, Symbol{byte, 0, 0}); },
            [&](Match match) {
                put_symbol(sink, literals, length_symbol(match.length));
                put_symbol(sink, distances, distance_symbol(match.distance));
            });
        if (threadIdx.x == blockDim.x - 1) {
            put_symbol(sink, literals, Symbol{END_OF_BLOCK, 0, 0});
        }
    }
};
