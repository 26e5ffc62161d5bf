// A table that remembers where keys of up to four bytes occur, for a fair sample of the keys.
//
// Of the keys that share a slot, the one with the greatest tag stays. That depends on the keys
// alone, so a distant key is as likely to stay as a near one, and the order of the threads does not
// matter. Data with few different keys keeps nearly all of them.
#pragma once

#include "segment.cuh"

// As many as fit beside the text in the 48 KiB of shared memory that every GPU gives a block.
constexpr u32 TABLE_SLOTS = 3840;

DEVICE u32 hash_of(u32 key) {
    return key * 0x9e3779b1u;
}

DEVICE u32 table_slot_of(u32 hash) {
    return __umulhi(hash, TABLE_SLOTS);
}

struct alignas(Group) Index {
    // A place is a number below this. Of a key's places, the greatest stays.
    static constexpr u32 PLACES = 1 << 17;
    static constexpr u32 FAVOURED = 1u << 31;

    // Whether the key is favoured, then its tag, and a place in the low bits.
    u32 slots[TABLE_SLOTS];

    // Bits of the hash below those that choose the slot.
    static DEVICE u32 tag_of(u32 hash) {
        return hash << 11 & ~FAVOURED & ~(PLACES - 1);
    }

    DEVICE void clear() {
        zero(slots);
    }

    // A favoured key displaces all that are not.
    DEVICE void enter(u32 key, u32 place, bool is_favoured) {
        const u32 hash = hash_of(key);
        const u32 entry = (is_favoured ? FAVOURED : 0) | tag_of(hash) | place;
        atomicMax(&slots[table_slot_of(hash)], entry);
    }

    // Gives PLACES or more if the key is not there. Now and then a place is that of another key.
    DEVICE u32 place_of(u32 key) const {
        const u32 hash = hash_of(key);
        return (slots[table_slot_of(hash)] & ~FAVOURED) ^ tag_of(hash);
    }
};
