/* Seeds, and the numbers drawn from them. */
#include "random.h"

static uint64_t state;

struct seeds parse_seeds(const char *range)
{
    struct seeds seeds;
    int fields = sscanf(range, "%u-%u", &seeds.first, &seeds.last);
    CHECK(fields >= 1);
    if (fields == 1)
        seeds.last = seeds.first;
    return seeds;
}

struct seeds chosen_seeds(const char *quick)
{
    const char *range = getenv("NCGDS_TEST_SEEDS");
    return parse_seeds(range ? range : quick);
}

void seed_random(unsigned seed)
{
    state = seed;
}

/* SplitMix64. */
uint64_t random_bits(void)
{
    uint64_t z = state += 0x9e3779b97f4a7c15u;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9u;
    z = (z ^ z >> 27) * 0x94d049bb133111ebu;
    return z ^ z >> 31;
}

size_t below(size_t limit)
{
    return random_bits() % limit;
}

size_t between(size_t low, size_t high)
{
    return low + below(high - low + 1);
}

bool percent(unsigned chance)
{
    return below(100) < chance;
}
