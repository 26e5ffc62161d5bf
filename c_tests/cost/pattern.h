/* An access pattern: a file of like float variables, and the gets and puts that a program makes. */
#ifndef PATTERN_H
#define PATTERN_H

#include "support.h"
#include "traffic.h"

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

/* Every shape has three axes. A variable of lower rank has the last ones, and the others are 1. */
enum { AXES = 3, X = AXES - 1 };

enum storage { CONTIGUOUS, UNFILTERED, DEFLATED };
/* What the file holds when the pattern starts. Stock makes all but a new one. */
enum contents { NEW_FILE, NO_VALUES, ONLY_THE_LAST_VALUE, A_VALUE_IN_EACH_CHUNK, ALL_VALUES };
enum cache { DEFAULT_CACHE, PROCESS_CACHE, VARIABLE_CACHE };
enum action { GET, PUT, GET_THEN_PUT, PUT_THEN_GET, GET_OR_PUT };
/* Pieces lie on a grid, which FORWARD and BACKWARD go round. ANYWHERE ignores the grid. */
enum walk { FORWARD, BACKWARD, RANDOM, ANYWHERE, SAME_PLACE };
/* What a program does between steps. Those that fall due together come in this order. */
enum chore {
    PUT_STRING, CHANGE_ATTRIBUTE, ADD_ATTRIBUTE, ADD_VARIABLE, SYNC, FORK, REOPEN, CHORES
};

struct pattern {
    int variables;
    int rank;
    size_t shape[AXES];
    enum storage storage;
    size_t chunk[AXES]; /* default: the shape */
    bool unlimited, no_fill, shuffle;
    enum contents contents;
    enum cache cache;
    size_t cache_bytes;
    size_t attribute_bytes; /* of global attributes that never change */

    enum action action;
    size_t count[AXES];   /* the piece that one call moves; default: one value */
    size_t stride[AXES];  /* default: 1 */
    size_t spacing[AXES]; /* of the grid; default: the pieces touch */
    enum walk walk;
    size_t steps;         /* for each variable */
    bool one_by_one;      /* finish each variable before the next, or else take them in turn */
    size_t every[CHORES]; /* in steps; 0 for never */
    bool as_double;
    unsigned seed;        /* of the random places */
};

/* pattern.c */
struct pattern with_defaults(struct pattern pattern);
size_t product(const size_t lengths[AXES]);
size_t chunk_bytes(const struct pattern *pattern);
/* From the first value of a piece to its last. */
size_t piece_span(const struct pattern *pattern, int axis);
/* Moves `start` to the next box of a grid over `shape`. False after the last one. */
bool next_box(size_t start[AXES], const size_t box[AXES], const size_t shape[AXES]);
void print_pattern(const struct pattern *pattern);

/* draw.c */
/* Each order of magnitude is as likely as any other. */
size_t any_scale(size_t low, size_t high);
struct pattern draw_pattern(unsigned seed);

/* draw_small_work.c */
struct pattern draw_small_work(unsigned seed);

/* file.c. Variables have the ids 0, 1 and so on. */
int create_file(const struct pattern *pattern, const char *path);
int open_existing_file(const struct pattern *pattern, const char *path);
void put_last_values(const struct pattern *pattern, int ncid);
void make_existing_file(const struct pattern *pattern, const char *path);
uint64_t file_checksum(const struct pattern *pattern, const char *path);
uint64_t add_to_checksum(uint64_t checksum, const void *values, size_t bytes);

/* chores.c */
/* Whether the chores put anything in the file. */
bool chores_write(const struct pattern *pattern);
/* Does a chore for the time with this index. It gives the bytes of numbers that it put. */
size_t do_chore(const struct pattern *pattern, enum chore chore, size_t index, const char *path,
                int *ncid);

/* play.c */
struct outcome {
    struct traffic total; /* from the open or create to the close */
    struct traffic late;  /* in the second half of the steps */
    size_t growth;        /* the peak resident size over that before the first step */
    size_t cache_bytes;   /* of all the variables' chunk caches, as libnetcdf gives them */
    size_t bytes_got, bytes_put;
    size_t file_bytes;    /* after the close */
    uint64_t checksum;    /* of all that was got */
};
struct outcome play(const struct pattern *pattern, const char *path);

/* compare.c. These work in the current folder, each in processes of its own. */

/* Gives stock and us a file each. It comes before the others. */
void prepare(struct pattern pattern);
struct outcome play_through(enum library library);
/* These print each thing that is wrong. */
bool pipeline_carried(struct outcome ours);
bool as_good_as_stock(struct outcome ours, struct outcome stock);
/* All of the above. */
bool costs_no_more_than_stock(struct pattern pattern);

#endif
