// Deflate's symbols and block headers (RFC 1951).
//
// Everything is written to a sink, which either counts bits or stores them.
#pragma once

#include "huffman.cuh"
#include "matches.cuh"

constexpr u32 END_OF_BLOCK = 256;
constexpr u32 LITERAL_SYMBOLS = 288;
constexpr u32 DISTANCE_SYMBOLS = 30;
constexpr u32 LENGTH_SYMBOLS = 19;

struct BitCounter {
    u32 bits;

    DEVICE void put(u32, u32 count) {
        bits += count;
    }
};

// Writes into zeroed words, of which the first and last are shared with other threads.
struct BitWriter {
    u32 *word;
    u32 filled;
    u64 pending;

    DEVICE BitWriter(u32 *words, u32 bit) : word(words + bit / 32), filled(bit % 32), pending(0) {}

    DEVICE void put(u32 value, u32 count) {
        pending |= u64(value) << filled;
        filled += count;
        if (filled >= 32) {
            atomicOr(word++, u32(pending));
            pending >>= 32;
            filled -= 32;
        }
    }

    DEVICE void finish() {
        if (filled > 0) {
            atomicOr(word, u32(pending));
        }
    }
};

// A symbol and the plain bits that follow it.
struct Symbol {
    u32 index;
    u32 extra;
    u32 extra_bits;
};

// Lengths and distances fall into ranges that double after every 2^`step_bits` symbols.
DEVICE Symbol range_of(u32 value, u32 step_bits) {
    const u32 extra_bits = 31 - __clz(value >> step_bits | 1);
    const u32 index = (extra_bits << step_bits) + (value >> extra_bits);
    return Symbol{index, value & ((1u << extra_bits) - 1), extra_bits};
}

DEVICE Symbol length_symbol(u32 length) {
    Symbol symbol = length == MAX_MATCH ? Symbol{28, 0, 0} : range_of(length - MIN_MATCH, 2);
    symbol.index += END_OF_BLOCK + 1;
    return symbol;
}

DEVICE Symbol distance_symbol(u32 distance) {
    return range_of(distance - 1, 1);
}

template <class Sink, class Code>
DEVICE void put_symbol(Sink &sink, const Code &code, Symbol symbol) {
    const u32 bits = code.length[symbol.index];
    sink.put(code.code[symbol.index] | symbol.extra << bits, bits + symbol.extra_bits);
}

DEVICE u32 fixed_literal_bits(u32 symbol) {
    return symbol < 144 ? 8 : symbol < 256 ? 9 : symbol < 280 ? 7 : 8;
}

constexpr u32 FIXED_DISTANCE_BITS = 5;

// The order in which a header lists the lengths of its own code:
// 16 17 18 0, then outwards from 8: 8 7 9 6 10 5 11 4 12 3 13 2 14 1 15.
DEVICE u32 listed_at(u32 place) {
    return place < 3 ? 16 + place : place == 3 ? 0 : place % 2 == 0 ? 6 + place / 2 : 9 - place / 2;
}

// The codes of one deflate block.
struct Codes {
    Huffman<LITERAL_SYMBOLS, 15> literals;
    Huffman<DISTANCE_SYMBOLS, 15> distances;
    Huffman<LENGTH_SYMBOLS, 7> lengths;
    // The lengths of the first two codes, run-length encoded: a symbol, and its extra bits << 5.
    u16 runs[LITERAL_SYMBOLS + DISTANCE_SYMBOLS];
    u32 run_count;
    u32 literal_extent;
    u32 distance_extent;
    bool fixed;

    DEVICE u32 length_at(u32 i) const {
        return i < literal_extent ? literals.length[i] : distances.length[i - literal_extent];
    }

    DEVICE void describe_lengths() {
        literal_extent = literals.extent(END_OF_BLOCK + 1);
        distance_extent = distances.extent(1);
        const u32 total = literal_extent + distance_extent;
        lengths.clear(0, 1);
        run_count = 0;
        for (u32 i = 0; i < total;) {
            const u32 bits = length_at(i);
            const bool repeats = bits == 0 || (i > 0 && length_at(i - 1) == bits);
            const u32 longest = min(total - i, !repeats ? 1u : bits == 0 ? 138u : 6u);
            u32 run = 1;
            while (run < longest && length_at(i + run) == bits) {
                run++;
            }
            const u32 symbol = run < 3 ? bits : bits != 0 ? 16 : run < 11 ? 17 : 18;
            runs[run_count++] = symbol | (run < 3 ? 0 : run - (symbol == 18 ? 11 : 3)) << 5;
            lengths.count[symbol]++;
            i += run < 3 ? 1 : run;
        }
        lengths.sort(0, 1);
        lengths.choose_lengths();
        lengths.assign_codes();
    }

    // Keeps the dynamic codes, whose lengths are chosen, or takes the fixed ones if shorter.
    DEVICE void choose_kind() {
        describe_lengths();
        fixed = false;
        BitCounter dynamic{0};
        put_header(dynamic, false);
        u32 fixed_bits = 3;
        KEEP_LOOP
        for (u32 symbol = 0; symbol < LITERAL_SYMBOLS; symbol++) {
            dynamic.bits += literals.count[symbol] * literals.length[symbol];
            fixed_bits += literals.count[symbol] * fixed_literal_bits(symbol);
        }
        KEEP_LOOP
        for (u32 symbol = 0; symbol < DISTANCE_SYMBOLS; symbol++) {
            dynamic.bits += distances.count[symbol] * distances.length[symbol];
            fixed_bits += distances.count[symbol] * FIXED_DISTANCE_BITS;
        }
        fixed = fixed_bits <= dynamic.bits;
        KEEP_LOOP
        for (u32 symbol = 0; fixed && symbol < LITERAL_SYMBOLS; symbol++) {
            literals.length[symbol] = fixed_literal_bits(symbol);
            if (symbol < DISTANCE_SYMBOLS) {
                distances.length[symbol] = FIXED_DISTANCE_BITS;
            }
        }
        literals.assign_codes();
        distances.assign_codes();
    }

    template <class Sink> DEVICE void put_header(Sink &sink, bool last) const {
        sink.put(last | (fixed ? 1 : 2) << 1, 3);
        if (fixed) {
            return;
        }
        u32 listed = LENGTH_SYMBOLS;
        while (listed > 4 && lengths.length[listed_at(listed - 1)] == 0) {
            listed--;
        }
        sink.put((literal_extent - 257) | (distance_extent - 1) << 5 | (listed - 4) << 10, 14);
        KEEP_LOOP
        for (u32 place = 0; place < listed; place++) {
            sink.put(lengths.length[listed_at(place)], 3);
        }
        KEEP_LOOP
        for (u32 i = 0; i < run_count; i++) {
            const u32 symbol = runs[i] & 31;
            const u32 extra_bits = symbol < 16 ? 0 : symbol == 18 ? 7 : symbol - 14;
            put_symbol(sink, lengths, Symbol{symbol, u32(runs[i]) >> 5, extra_bits});
        }
    }

    // This thread's share of the block: the first adds the header, and the last the end.
    template <class Sink>
    DEVICE void put_lane(Sink &sink, const Lane &lane, Text &text, bool last) const {
        if (threadIdx.x == 0) {
            put_header(sink, last);
        }
        lane.for_each_token(
            text, [&](u32 byte) { put_symbol(sink, literals, Symbol{byte, 0, 0}); },
            [&](Match match) {
                put_symbol(sink, literals, length_symbol(match.length));
                put_symbol(sink, distances, distance_symbol(match.distance));
            });
        if (threadIdx.x == DEFLATE_THREADS - 1) {
            put_symbol(sink, literals, Symbol{END_OF_BLOCK, 0, 0});
        }
    }
};
