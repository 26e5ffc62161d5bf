/* The access patterns that costs.c times. Each runs in a fresh process. */
#ifndef PATTERNS_H
#define PATTERNS_H

#include <stdbool.h>
#include <stddef.h>

enum comparison {
    CPU_AGAINST_STOCK,
    WALL_AGAINST_STOCK,
    TWO_THREADS_AGAINST_ONE,
};

struct pattern {
    const char *name, *description;
    enum comparison comparison;
    /* Stock runs this first, untimed, to make the file that `run` reads. NULL if `run` writes. */
    void (*make_input)(const char *path);
    void (*run)(const char *path);
};

extern const struct pattern patterns[];
extern const size_t pattern_count;

/* costs.c provides the rest. */

/* Whether the patterns shrink to a size that only shows that they run. */
extern bool tiny;
/* How many threads a TWO_THREADS_AGAINST_ONE pattern is to use. */
extern int threads;
/* All of `run` is timed, unless it calls these. */
void start_clock(void);
void stop_clock(void);

#endif
