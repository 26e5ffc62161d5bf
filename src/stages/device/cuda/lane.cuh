// A lane is the part of a segment that one thread parses into literals and matches.
#pragma once

#include "matches.cuh"

// Lanes are 43, 86 or 129 bytes long. Those divide the longest match, so that a long run is cut
// nowhere else than it has to be.
constexpr u32 SHORTEST_LANE = MAX_MATCH / 6;
constexpr u32 MAX_LANE_MATCHES = LONGEST_LANE / MIN_MATCH;
// After this many positions without a match the lane is taken for noise, and searched less.
constexpr u32 NOISE_RUN = 12;
// It takes about so many links to reach back through a whole segment of noise. They are followed at
// a lane's first position, where no recent match hints at a distance, and now and then in noise.
constexpr u32 FAR_DEPTH = 16;
constexpr u32 FAR_EVERY = 64;

// Whether a match at a position could start one byte earlier.
DEVICE bool reaches_back(const Segment &segment, u32 at, u32 distance) {
    const u8 byte = segment.text.bytes[at - 1];
    if (at > distance) {
        return byte == segment.text.bytes[at - 1 - distance];
    }
    return segment.history_bytes != 0 &&
           byte == segment.stream.byte_at(segment.begin + at - 1 - distance);
}

// The matches that one thread found. Every other byte of its lane is a literal.
struct Lane {
    u32 lane_bytes;
    // The lane's own bytes start at `origin`. A match may run into later lanes, so the bytes that
    // this thread encodes are those from `begin` to `end`.
    u32 origin;
    u32 begin;
    u32 end;
    // Its matches are those from `first_match` to `count`.
    u32 first_match;
    u32 count;
    u32 *matches;

    DEVICE Lane(u32 segment_bytes, u32 (&matches)[MAX_LANE_MATCHES]) : count(0), matches(matches) {
        const u32 least = SHORTEST_LANE * blockDim.x;
        lane_bytes = (segment_bytes + least - 1) / least * SHORTEST_LANE;
        origin = min(segment_bytes, threadIdx.x * lane_bytes);
    }

    // Start from the origin (9 bits), length - 3 (8 bits) and distance - 1 (15 bits).
    DEVICE u32 pack(u32 start, Match match) const {
        return (start - origin) << 23 | (match.length - MIN_MATCH) << 15 | (match.distance - 1);
    }

    DEVICE u32 start_of(u32 packed) const {
        return origin + (packed >> 23);
    }

    static DEVICE Match match_of(u32 packed) {
        return Match{(packed >> 15 & 0xff) + MIN_MATCH, (packed & 0x7fff) + 1};
    }

    // How many links to follow at a position that comes so many literals after a match.
    DEVICE u32 depth_at(u32 at, u32 literals, u32 depth) const {
        if (literals == 0) {
            return at == origin ? max(depth, FAR_DEPTH) : depth + 1;
        }
        return literals < NOISE_RUN ? depth : literals % FAR_EVERY == NOISE_RUN ? FAR_DEPTH : 1;
    }

    // Takes the best match at each position, and skips what that covers.
    template <class Finder> DEVICE void parse(Finder finder, u32 depth) {
        const Segment &segment = finder.segment;
        const u32 stop = min(segment.bytes, origin + lane_bytes);
        // A short lane has time to look further.
        depth *= LONGEST_LANE / lane_bytes;
        u32 literals_from = origin;
        u32 at = origin;
        KEEP_LOOP
        while (at < stop) {
            const u32 literals = at - literals_from;
            Match match = finder.find(at, literals, depth_at(at, literals, depth));
            if (match.length == 0) {
                at++;
                continue;
            }
            KEEP_LOOP
            while (at > literals_from && reaches_back(segment, at, match.distance)) {
                at--;
                match.length = min(match.length + 1, MAX_MATCH);
            }
            matches[count++] = pack(at, match);
            at += match.length;
            literals_from = at;
        }
        end = at;
    }

    // Settles which bytes are this thread's, given the `end` of every lane.
    //
    // Lanes form teams of MAX_MATCH bytes. A lane drops out if the earlier ones of its team cover
    // it. No match covers a whole team, so where a team ends depends on that team alone.
    DEVICE void trim(const u16 (&ends)[DEFLATE_THREADS]) {
        const auto reach_of = [&](u32 first, u32 last) {
            u32 reach = 0;
            KEEP_LOOP
            for (u32 lane = first; lane < last; lane++) {
                reach = reach < (lane + 1) * lane_bytes ? ends[lane] : reach;
            }
            return reach;
        };
        const u32 team_lanes = MAX_MATCH / lane_bytes;
        const u32 first = threadIdx.x / team_lanes * team_lanes;
        const u32 within_team = reach_of(first, threadIdx.x);
        begin = max(within_team, first == 0 ? 0 : reach_of(first - team_lanes, first));
        if (within_team >= (threadIdx.x + 1) * lane_bytes || begin >= end) {
            end = begin;
            count = 0;
        }
        // Drops the matches before `begin`, and shortens one that runs across it.
        first_match = 0;
        KEEP_LOOP
        for (; first_match < count && start_of(matches[first_match]) < begin; first_match++) {
            u32 &packed = matches[first_match];
            const Match match = match_of(packed);
            const u32 stop = start_of(packed) + match.length;
            if (stop >= begin + MIN_MATCH) {
                packed = pack(begin, Match{stop - begin, match.distance});
                break;
            }
        }
    }

    // Calls literal(byte) and copy(match) in order.
    template <class Literal, class Copy>
    DEVICE void for_each_token(const Text &text, Literal literal, Copy copy) const {
        const u8 *byte = &text.bytes[begin];
        const auto literals_until = [&](u32 position) {
            KEEP_LOOP
            for (; byte != &text.bytes[position]; byte++) {
                literal(*byte);
            }
        };
        KEEP_LOOP
        for (const u32 *packed = matches + first_match; packed != matches + count; packed++) {
            const Match match = match_of(*packed);
            literals_until(start_of(*packed));
            copy(match);
            byte += match.length;
        }
        literals_until(end);
    }
};
