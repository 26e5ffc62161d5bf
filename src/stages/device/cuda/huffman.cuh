// Length-limited canonical Huffman codes, built in shared memory.
#pragma once

template <u32 SYMBOLS, u32 LIMIT> struct Huffman {
    u32 count[SYMBOLS];
    // Bit-reversed, as deflate sends it.
    u16 code[SYMBOLS];
    u8 length[SYMBOLS];

    // The symbols in use, rarest first.
    u16 order[SYMBOLS];
    // For each inner node of the tree: its weight, later its depth.
    u32 inner[SYMBOLS];
    u16 inner_parent[SYMBOLS];
    u16 leaf_parent[SYMBOLS];
    u32 per_length[LIMIT + 1];

    // clear and sort are shared among `threads` threads, of which this is number `thread`.
    DEVICE void clear(u32 thread, u32 threads) {
        KEEP_LOOP
        for (u32 symbol = thread; symbol < SYMBOLS; symbol += threads) {
            count[symbol] = 0;
            length[symbol] = 0;
        }
    }

    DEVICE void sort(u32 thread, u32 threads) {
        KEEP_LOOP
        for (u32 symbol = thread; symbol < SYMBOLS; symbol += threads) {
            const u32 mine = count[symbol];
            if (mine == 0) {
                continue;
            }
            // An unused symbol wraps around to the highest key.
            const u32 key = (mine - 1) << 9 | symbol;
            u32 rank = 0;
            for (u32 other = 0; other < SYMBOLS; other++) {
                rank += ((count[other] - 1) << 9 | other) < key;
            }
            order[rank] = symbol;
        }
    }

    // Turns the sorted counts into lengths. One thread runs this and the functions below.
    DEVICE void choose_lengths() {
        u32 used = 0;
        KEEP_LOOP
        for (u32 symbol = 0; symbol < SYMBOLS; symbol++) {
            used += count[symbol] != 0;
        }
        if (used < 2) {
            // Some decoders refuse a code that is not complete.
            length[0] = 1;
            length[used == 1 && order[0] != 0 ? order[0] : 1] = 1;
            return;
        }
        grow_tree(used);
        count_depths(used);
        u32 leaf = 0;
        KEEP_LOOP
        for (u32 bits = LIMIT; bits > 0; bits--) {
            KEEP_LOOP
            for (u32 left = per_length[bits]; left > 0; left--) {
                length[order[leaf++]] = bits;
            }
        }
    }

    // Inner nodes come into being in order of weight, so two queues replace a heap.
    DEVICE void grow_tree(u32 used) {
        u32 leaf = 0;
        u32 node = 0;
        KEEP_LOOP
        for (u32 parent = 0; parent + 1 < used; parent++) {
            u32 weight = 0;
            for (u32 child = 0; child < 2; child++) {
                if (leaf < used && (node == parent || count[order[leaf]] <= inner[node])) {
                    weight += count[order[leaf]];
                    leaf_parent[leaf++] = parent;
                } else {
                    weight += inner[node];
                    inner_parent[node++] = parent;
                }
            }
            inner[parent] = weight;
        }
    }

    // Counts the leaves at each depth, with none deeper than LIMIT.
    DEVICE void count_depths(u32 used) {
        inner[used - 2] = 0;
        KEEP_LOOP
        for (u32 node = used - 2; node-- > 0;) {
            inner[node] = inner[inner_parent[node]] + 1;
        }
        for (u32 bits = 0; bits <= LIMIT; bits++) {
            per_length[bits] = 0;
        }
        u32 space = 0;
        KEEP_LOOP
        for (u32 leaf = 0; leaf < used; leaf++) {
            const u32 bits = min(LIMIT, inner[leaf_parent[leaf]] + 1);
            per_length[bits]++;
            space += 1u << (LIMIT - bits);
        }
        // Lifting the deep leaves overfilled the code. Each step frees one longest code's worth:
        // it hangs such a leaf beside the deepest leaf that can still move down.
        KEEP_LOOP
        for (; space > 1u << LIMIT; space--) {
            u32 bits = LIMIT - 1;
            while (per_length[bits] == 0) {
                bits--;
            }
            per_length[bits]--;
            per_length[bits + 1] += 2;
            per_length[LIMIT]--;
        }
    }

    DEVICE void assign_codes() {
        for (u32 bits = 0; bits <= LIMIT; bits++) {
            per_length[bits] = 0;
        }
        KEEP_LOOP
        for (u32 symbol = 0; symbol < SYMBOLS; symbol++) {
            per_length[length[symbol]]++;
        }
        u32 next = 0;
        for (u32 bits = 1; bits <= LIMIT; bits++) {
            const u32 first = next;
            next = (first + per_length[bits]) << 1;
            per_length[bits] = first;
        }
        KEEP_LOOP
        for (u32 symbol = 0; symbol < SYMBOLS; symbol++) {
            const u32 bits = length[symbol];
            if (bits != 0) {
                code[symbol] = __brev(per_length[bits]++) >> (32 - bits);
            }
        }
    }

    // The number of symbols up to the last that has a code, and at least `least`.
    DEVICE u32 extent(u32 least) const {
        u32 symbols = SYMBOLS;
        while (symbols > least && length[symbols - 1] == 0) {
            symbols--;
        }
        return symbols;
    }
};
