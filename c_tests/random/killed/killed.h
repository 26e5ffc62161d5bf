/* A script is a list of netCDF calls that depends on its seed alone. A writer performs it and is
 * killed. The judge, which is stock libnetcdf, then compares the file with a model of the values
 * that the calls had put by then. */
#ifndef KILLED_H
#define KILLED_H

#include "../random.h"

#include <sys/types.h>

#define WRITTEN_FILE "written.nc"

/* script.c */

enum { MAX_VARIABLES = 12, MAX_CALLS = 400, UNLIMITED_DIMS = 2, MAX_ATTRIBUTES = 20 };
enum { MAX_ATTRIBUTE_LENGTH = 1500, MAX_DIMS = UNLIMITED_DIMS + 2 * MAX_VARIABLES };
enum { FIXED = -1, NONE = -1 };

/* A table of rows. With a width of 1 it has only its first dimension. */
struct variable {
    const char *name;
    nc_type type;
    int unlimited; /* which unlimited dimension the rows are, or FIXED */
    size_t rows;   /* how many there are, or how many we append at most */
    size_t width;
    int dimids[2];
    size_t chunk[2]; /* zeros if contiguous */
    int deflate;
    bool shuffle, checksum;
};

struct slab {
    size_t start[2], count[2];
};

enum action {
    DEFINE,
    SET_FILL,
    SET_ATTRIBUTE,
    RENAME_DIM,
    END_DEFINE,
    SET_CACHE,
    PUT,
    GET,
    SYNC,
    CLOSE,
    OPEN,
};

struct call {
    enum action action;
    int variable; /* an index, or NC_GLOBAL */
    struct slab slab;
    /* Of every 64 values of a put, the first `noisy` have `noise_bits` random bits. */
    int noisy, noise_bits;
    bool as_double; /* the buffer holds doubles, not the variable's type */
    int attribute;
    size_t size; /* of the attribute or the cache */
    int dimid;   /* which dimension gets the new name */
    const char *new_name;
};

struct script {
    unsigned seed;
    const char *memory, *threads; /* the settings; NULL for the default */
    int variable_count, call_count, dim_count;
    const char *first_dim_names[MAX_DIMS];
    struct variable variables[MAX_VARIABLES];
    struct call calls[MAX_CALLS];
    /* For a kill between calls: how many come before it, and how long a pause. */
    int calls_before_kill;
    unsigned pause_microseconds;
};

struct script *make_script(unsigned seed);
void print_script(const struct script *script, int calls);

/* model.c: what the calls put. Calls are known by their index in the script. */

/* How many calls had begun, and how many of them a successful sync or close covers. */
struct progress {
    int begun, synced;
};

/* A whole number above 0 that fits the variable's type. */
int value_put(const struct script *script, int call, size_t row, size_t x);
int attribute_value(int call, size_t index);
/* A whole number below 0. */
int fill_value_set(int call);
/* Whether one of the first `calls` gave the variable this fill value, or it is the default. */
bool is_fill(const struct script *script, int variable, int calls, double value);
/* A dimension's name after the first `calls`. */
const char *dim_name(const struct script *script, int dimid, int calls);
bool slab_has(struct slab slab, size_t row, size_t x);
/* For each place in `rows` rows, the last of the first `calls` to put it, or NONE. To be freed. */
short *last_puts(const struct script *script, int variable, int calls, size_t rows);
/* How many of the variable's rows the first `calls` reach. */
size_t rows_put(const struct script *script, int variable, int calls);
/* How many calls the sync or close that last came among the first `calls` covers. */
int calls_synced(const struct script *script, int calls);

/* perform.c */

/* Creates WRITTEN_FILE and makes the first `calls`, keeping `progress` up to date. */
void perform_script(const struct script *script, int calls, volatile struct progress *progress);
int put_slab(const struct script *script, int call, int ncid, int varid);
/* Strings come back as the number that they spell. */
int get_slab(const struct variable *variable, struct slab slab, int ncid, int varid,
             double *values);

/* judge.c */

enum harm {
    LOST,         /* an error, or a synced value is missing */
    WRONG,        /* status 0, and a value that was never put at that place */
    NOT_WRITABLE, /* the file reads well, but not once stock has written more to it */
    HARMS,
};
struct verdict {
    char reasons[HARMS][200]; /* the first of each kind, or "" */
};
struct tally {
    int kills, harmed[HARMS];
};
#define JUDGED_FILE "judged.nc"
/* Judges a file with these bytes, as JUDGED_FILE and in a child process. */
struct verdict judge(const struct script *script, struct progress progress, const char *bytes,
                     size_t size);
bool is_good(const struct verdict *verdict);
void count_verdict(struct tally *tally, const struct verdict *verdict);
void print_verdict(const struct verdict *verdict);

/* watch.c */

struct access {
    enum { READ, WRITE, RESIZE } kind;
    size_t at; /* or the new size */
    size_t size;
};
/* Tells `watcher` of each access to the file by this process, one at a time and in the order in
 * which they happen. `bytes` are those of a write. */
void watch_file(const char *path, void (*watcher)(struct access access, const void *bytes));

/* journal.c */

/* From now on, notes each change to WRITTEN_FILE along with the progress at that moment. */
void keep_journal(volatile struct progress *progress);
/* Judges the file as it was just before each change in the journal, and at the end. */
struct tally judge_journal(const struct script *script, bool explain);

#endif
