// Finds the best match at a position of a segment.
#pragma once

#include "history.cuh"
#include "links.cuh"

// About what a match costs, besides a bit for each doubling of its distance. Runs, and distances
// that have just been used, tend to get shorter codes than the rest.
constexpr u32 MATCH_COST = 6 * BIT;
constexpr u32 LIKELY_MATCH_COST = 4 * BIT;
// A match this long is taken as a sign of repetitive data, in which a longer one is worth seeking.
constexpr u32 PROMISING_MATCH = 8;
// The most links that are followed in seeking it.
constexpr u32 DEEPEST_SEEK = 24;
// The bytes that a lane may compare in all its seeking, for each unit of the job's depth.
constexpr u32 BUDGET_PER_DEPTH = 512;

struct Match {
    u32 length;
    u32 distance;
};

// The equal bytes at the start of two words with this difference.
DEVICE u32 equal_bytes(u32 difference) {
    return u32(__clz(__brev(difference))) / 8;
}

// The search at one position. Each way of looking keeps what it finds if that saves more bits.
struct Search {
    const Segment &segment;
    u32 literal_cost;
    u32 at;
    // The next four bytes, and the longest that a match may be.
    u32 four;
    u32 limit;
    Match best{0, 0};
    i32 best_saving = 0;
    // The last byte of the shortest match that could replace the best.
    u32 decisive_at;
    u32 decisive_byte;

    DEVICE Search(const Segment &segment, u32 literal_cost, u32 at)
        : segment(segment), literal_cost(literal_cost), at(at), four(segment.text.four_at(at)),
          limit(min(MAX_MATCH, segment.bytes - at)), decisive_at(at + MIN_MATCH - 1),
          decisive_byte(four >> 16 & 0xff) {}

    DEVICE bool can_improve() const {
        return best.length < limit;
    }

    DEVICE void consider(u32 length, u32 distance, u32 cost) {
        length = min(length, limit);
        const i32 saving = length * literal_cost - cost - highest_bit(distance) * BIT;
        if (length >= MIN_MATCH && saving > best_saving) {
            best = Match{length, distance};
            best_saving = saving;
            decisive_at = at + length;
            decisive_byte = segment.text.bytes[decisive_at];
        }
    }

    // Tries a distance of at most `at`. Gives about how many bytes that took comparing.
    DEVICE u32 try_in_segment(u32 distance, u32 cost) {
        if (segment.text.bytes[decisive_at - distance] != decisive_byte) {
            return 0;
        }
        const u32 *source = &segment.text.words[(at - distance) / 4];
        const u32 source_shift = (at - distance) * 8;
        u32 source_word = source[1];
        u32 difference = four ^ shifted(source[0], source_word, source_shift);
        const u32 *target = &segment.text.words[at / 4];
        u32 target_word = target[1];
        u32 length = 0;
        KEEP_LOOP
        while (difference == 0 && length + 4 < limit) {
            length += 4;
            const u32 next_source = (++source)[1];
            const u32 next_target = (++target)[1];
            difference = shifted(source_word, next_source, source_shift) ^
                         shifted(target_word, next_target, at * 8);
            source_word = next_source;
            target_word = next_target;
        }
        consider(length + equal_bytes(difference), distance, cost);
        return length;
    }

    // Tries a greater distance. Such a match ends where the plane of its source does.
    DEVICE void try_in_history(u32 distance, u32 cost) {
        const Strided source = segment.stream.rest_of_plane(segment.begin + at - distance);
        const u32 most = min(limit, source.count / 4 * 4);
        u32 length = 0;
        KEEP_LOOP
        for (; length < most; length += 4) {
            const u32 difference = source.four_at(length) ^ segment.text.four_at(at + length);
            if (difference != 0) {
                length += equal_bytes(difference);
                break;
            }
        }
        consider(length, distance, cost);
    }

    DEVICE void try_likely(u32 distance) {
        if (can_improve() && distance <= at) {
            try_in_segment(distance, LIKELY_MATCH_COST);
        } else if (can_improve() && segment.history_bytes != 0) {
            try_in_history(distance, LIKELY_MATCH_COST);
        }
    }

    // Tries up to `depth` matches that start with the same three bytes, nearest first.
    DEVICE void follow_links(const u16 *links, u32 depth) {
        Chain chain(links, at);
        KEEP_LOOP
        while (chain.next() <= min(at, MAX_DISTANCE)) {
            try_in_segment(chain.distance(), MATCH_COST);
            if (--depth == 0 || !can_improve()) {
                break;
            }
        }
    }

    // A longer match has the three bytes that end just after the best. Their chain leads past all
    // the matches that fail at the same place. Each try is paid for from a budget of bytes.
    DEVICE void seek_longer(const u16 *links, i32 &budget) {
        u32 known = 0;
        KEEP_LOOP
        while (best.length > known && can_improve() && budget > 0) {
            known = best.length;
            Chain chain(links, decisive_at + 1 - MIN_MATCH);
            KEEP_LOOP
            for (u32 depth = min(known / 2, DEEPEST_SEEK);
                 depth != 0 && budget > 0 && chain.next() <= min(at, MAX_DISTANCE); depth--) {
                budget -= 4 + try_in_segment(chain.distance(), MATCH_COST);
                if (!can_improve()) {
                    return;
                }
            }
        }
    }

    // Tries the latest match in the history that has these four bytes at `key_at`.
    DEVICE void look_in_history(const Index &history, u32 key, u32 key_at) {
        const u32 offset = history.place_of(key);
        if (offset < segment.history_bytes && offset >= key_at) {
            try_in_history(MAX_DISTANCE - offset + key_at, MATCH_COST);
        }
    }

    // Whether a literal, and then a run of that byte, would save as much as the best match.
    DEVICE bool is_run_better() const {
        if (!is_one_byte(four) || best.length > MAX_MATCH / 4) {
            return false;
        }
        u32 run = MIN_MATCH;
        KEEP_LOOP
        while (run < best.length && segment.text.bytes[at + run + 1] == u8(four)) {
            run++;
        }
        return i32(run * literal_cost - LIKELY_MATCH_COST) >= best_saving;
    }
};

// Both finders give a match of length 0 if none is worth taking.
struct RunFinder {
    const Segment &segment;
    u32 literal_cost;

    // A run of values of 2 or 8 bytes also repeats at twice that distance.
    DEVICE Match find(u32 at, u32, u32) const {
        Search search(segment, literal_cost, at);
        KEEP_LOOP
        for (u32 distance = 1; distance <= min(at, GROUP_BYTES) && search.can_improve();
             distance *= 4) {
            search.try_in_segment(distance, LIKELY_MATCH_COST);
        }
        return search.best;
    }
};

struct MatchFinder {
    const Segment &segment;
    u32 literal_cost;
    const u16 *links;
    const Index &history;
    // Seeking has one budget for the whole lane, so that no thread keeps its block waiting long.
    i32 budget;
    // The distances of the last two matches that were not runs of one byte. To begin with, these
    // are guesses: a run, and the same element in the plane before.
    u32 recent = 1;
    u32 older = segment.stream.plane_bytes <= MAX_DISTANCE && segment.stream.planes > 1
                    ? segment.stream.plane_bytes
                    : 8;

    // `literals` is the number of them since the last match.
    DEVICE Match find(u32 at, u32 literals, u32 depth) {
        Search search(segment, literal_cost, at);
        const Match &best = search.best;
        search.follow_links(links, depth);
        if (literals < 2) {
            search.try_likely(recent);
            search.try_likely(older);
        }
        if (best.length >= PROMISING_MATCH) {
            search.seek_longer(links, budget);
        }
        if (search.can_improve()) {
            search.look_in_history(history, search.four, at);
        }
        if (best.length >= PROMISING_MATCH && search.can_improve()) {
            const u32 key_at = search.decisive_at - 3;
            search.look_in_history(history, segment.text.four_at(key_at), key_at);
        }
        if (best.distance > 1) {
            if (search.is_run_better()) {
                return Match{0, 0};
            }
            older = best.distance == recent ? older : recent;
            recent = best.distance;
        }
        return best;
    }
};
