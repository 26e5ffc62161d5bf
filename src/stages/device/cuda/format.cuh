// Deflate's symbols and bits (RFC 1951).
//
// Everything is written to a sink, which either counts bits or stores them.
#pragma once

#include "segment.cuh"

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
    const u32 extra_bits = highest_bit(value >> step_bits | 1);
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
