/* What the random tests share: the choice of seeds, and a generator that repeats for a seed. */
#ifndef RANDOM_H
#define RANDOM_H

#include "support.h"

struct seeds {
    unsigned first, last;
};
/* `range` is FIRST or FIRST-LAST. */
struct seeds parse_seeds(const char *range);
/* The range in NCGDS_TEST_SEEDS, or else `quick`. */
struct seeds chosen_seeds(const char *quick);

void seed_random(unsigned seed);
uint64_t random_bits(void);
size_t below(size_t limit);
size_t between(size_t low, size_t high);
bool percent(unsigned chance);
/* One of the arguments, which all have the given type. */
#define ONE_OF(type, ...) ((type[]){__VA_ARGS__}[below(LENGTH(((type[]){__VA_ARGS__})))])

#endif
