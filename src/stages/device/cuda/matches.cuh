// LZ77 within a segment: hash chains built by all threads, then one lane parsed by each.
#pragma once

#include "segment.cuh"

// As many as fit beside the text in the 48 KiB of shared memory that every GPU gives a block.
constexpr u32 BUCKETS = 3840;
constexpr u32 NO_LINK = 0xffff;
// Beyond this distance, a match of three costs more than its literals.
constexpr u32 FAR_FOR_THREE = 4096;
// A match this long ends the search.
constexpr u32 GOOD_MATCH = 64;
// After this many positions without a match the lane is taken for noise, and searched less.
constexpr u32 NOISE_RUN = 24;

// Links each position to an earlier one whose next three bytes hash alike. Four would make
// unshuffled floats up to 9% larger.
//
// The block takes one position a thread in each round. A bucket keeps the earliest position of the
// latest round, which atomicMax picks whatever the order of the threads, so the output is the same
// on every run. Flipping the low bits of a position gives that ranking.
DEVICE void link_positions(const Text &text, u32 bytes, u32 (&buckets)[BUCKETS], u16 *links) {
    constexpr u32 FLIP = DEFLATE_THREADS - 1;
    for (u32 i = threadIdx.x; i < BUCKETS; i += DEFLATE_THREADS) {
        buckets[i] = 0;
    }
    __syncthreads();
    for (u32 round = 0; round < bytes; round += DEFLATE_THREADS) {
        const u32 at = round + threadIdx.x;
        const bool hashed = at + MIN_MATCH <= bytes;
        const u32 hash = (text.four_at(at) << 8) * 0x9e3779b1u >> 16;
        u32 &bucket = buckets[hash * BUCKETS >> 16];
        const u32 mine = (at ^ FLIP) + 1;
        const u32 before = bucket;
        __syncthreads();
        if (hashed) {
            atomicMax(&bucket, mine);
        }
        __syncthreads();
        const u32 link = bucket == mine ? before : bucket;
        if (at < bytes) {
            links[at] = hashed && link != 0 ? (link - 1) ^ FLIP : NO_LINK;
        }
    }
    __syncthreads();
}

struct Match {
    u32 length;
    u32 distance;

    // Roughly the bits saved: a literal costs about 6, and a distance its logarithm.
    DEVICE i32 gain() const {
        return 6 * i32(length) + __clz(distance);
    }
};

struct Finder {
    const Text &text;
    const u16 *links;
    u32 bytes;
    // The distance of the last match that was not a run.
    u32 recent;

    DEVICE void consider(Match &best, u32 at, u32 four, u32 distance) const {
        const u32 limit = min(MAX_MATCH, bytes - at);
        u32 length = 0;
        u32 difference = four ^ text.four_at(at - distance);
        if ((difference & 0xffffff) != 0) {
            return;
        }
        KEEP_LOOP
        while (difference == 0 && (length += 4) < limit) {
            difference = text.four_at(at + length) ^ text.four_at(at + length - distance);
        }
        length += difference == 0 ? 0 : (__ffs(difference) - 1) / 8;
        const Match found{min(length, limit), distance};
        const u32 shortest = distance > FAR_FOR_THREE ? MIN_MATCH + 1 : MIN_MATCH;
        if (found.length >= shortest && (best.length == 0 || found.gain() > best.gain())) {
            best = found;
        }
    }

    // The best match at a position, or one of length 0.
    DEVICE Match find(u32 at, u32 depth) const {
        const u32 four = text.four_at(at);
        Match best{0, 0};
        // The chains skip most positions of a round, so try the likely near ones by hand.
        if (at >= 1) {
            consider(best, at, four, 1);
        }
        if (recent > 1 && recent <= at && best.length < MAX_MATCH) {
            consider(best, at, four, recent);
        }
        u32 link = at;
        KEEP_LOOP
        for (; depth > 0 && best.length < GOOD_MATCH; depth--) {
            link = links[link];
            if (link == NO_LINK || at - link > MAX_DISTANCE) {
                break;
            }
            consider(best, at, four, at - link);
        }
        return best;
    }
};

// The matches that one thread found. Every other byte of its lane is a literal.
struct Lane {
    // The lane's own bytes start at `origin`. A match may run into the next lane, so the bytes
    // that this thread encodes are those from `begin` to `end`.
    u32 origin;
    u32 begin;
    u32 end;
    u32 count;
    // Start from the origin (9 bits), length - 3 (8 bits) and distance - 1 (15 bits).
    u32 *matches;

    DEVICE void parse(Text &text, const u16 *links, u32 bytes, u32 depth) {
        Finder finder{text, links, bytes, 4};
        origin = min(bytes, threadIdx.x * LANE_BYTES);
        count = 0;
        const u32 stop = min(bytes, origin + LANE_BYTES);
        u32 literals_from = origin;
        u32 at = origin;
        while (at < stop) {
            Match match = finder.find(at, at - literals_from < NOISE_RUN ? depth : 2);
            if (match.length == 0) {
                at++;
                continue;
            }
            while (at > literals_from && at > match.distance && match.length < MAX_MATCH &&
                   text[at - 1] == text[at - 1 - match.distance]) {
                at--;
                match.length++;
            }
            matches[count++] =
                (at - origin) << 23 | (match.length - 3) << 15 | (match.distance - 1);
            at += match.length;
            literals_from = at;
            if (match.distance > 1) {
                finder.recent = match.distance;
            }
        }
        end = at;
    }

    // Calls literal(byte) and copy(match) in order, leaving out what lies before `begin`.
    template <class Literal, class Copy>
    DEVICE void for_each_token(Text &text, Literal literal, Copy copy) const {
        u32 at = begin;
        KEEP_LOOP
        for (u32 i = 0; i <= count; i++) {
            const u32 packed = i < count ? matches[i] : 0;
            const u32 start = i < count ? origin + (packed >> 23) : end;
            const u32 stop = start + (packed >> 15 & 0xff) + 3;
            KEEP_LOOP
            for (; at < start; at++) {
                literal(text[at]);
            }
            if (i < count && at + MIN_MATCH <= stop) {
                copy(Match{stop - at, (packed & 0x7fff) + 1});
                at = stop;
            }
        }
    }
};

constexpr u32 MAX_LANE_MATCHES = LANE_BYTES / MIN_MATCH;
