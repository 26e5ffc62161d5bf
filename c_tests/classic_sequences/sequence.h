/* A sequence is a seeded run of netCDF calls on one or two classic files. Stock plays it first and
 * records every status, every value read and the file at each sync; then it is played through the
 * shim, which must give the same. The generator looks only at the seed and at results that have
 * been compared, so both runs make the same calls. */
#ifndef CLASSIC_SEQUENCE_H
#define CLASSIC_SEQUENCE_H

#include "../random/trace.h"
#include "../random/values.h"
#include "differences.h"

enum { MAX_RANK = 4, MAX_DIMS = 16, MAX_VARS = 14, MAX_WINDOWS = 4, FILES = 2 };
enum { DEFAULT_BLOCK = 8 << 10 };

/* Dimensions and variables are kept at the index of their id. */
struct dim {
    bool unlimited;
    size_t length; /* the length now */
    size_t limit;  /* the length, or how far we let the record dimension grow */
    /* Each call stays within one window. Only a huge dimension has more than one. */
    size_t window_length, window_starts[MAX_WINDOWS];
    int window_count;
};

struct var {
    nc_type type;
    size_t size;
    int rank;
    struct dim *dims[MAX_RANK];
    bool no_fill; /* as nc_inq_var_fill tells it for a classic file */
    /* Of gets, and of puts: the next large call after NC_ERANGE may be left to libnetcdf. */
    bool was_out_of_range[2];
    /* known.c: a flag for each value, and whether any of them is false. */
    bool *known;
    bool has_unknown;
};

struct file {
    int number;
    const char *path;
    int format; /* the format's bits in the create mode */
    bool is_huge;
    bool dwells_on_limits; /* most calls convert, and have values at the limits of a type */
    size_t largest_var; /* in bytes, with all its records */

    int ncid;
    const char *handle; /* the name of `ncid` in the trace */
    int reader;         /* a second, read-only ncid of the same file, or -1 */
    bool writable, may_add_records, no_fill;
    bool has_unfilled_bytes; /* it has had NC_NOFILL, or may get it */
    bool has_wrong_fill_value;
    bool has_shortened_name; /* in data mode */
    bool will_abort;         /* the definitions now being made */
    bool was_aborted;        /* its last writable open ended with nc_abort */

    /* libnetcdf buffers two blocks. Their size follows from the hint of each create or open. */
    bool buffers_whole_file;
    size_t smallest_block, largest_block;

    int dim_count, var_count;
    int stored_dims, stored_vars; /* the counts at the last nc_enddef */
    struct dim dims[MAX_DIMS];    /* the record dimension is first, if there is one */
    struct var vars[MAX_VARS];

    /* Bytes of the gets [0] and puts [1] that ncgds has no reason to leave to libnetcdf. */
    long long large_bytes[2];
};

static inline size_t padded(size_t bytes)
{
    return (bytes + 3) / 4 * 4;
}

static inline bool is_record_var(const struct var *var)
{
    return var->rank > 0 && var->dims[0]->unlimited;
}

/* The number of values at one index of the first dimension. */
static inline size_t row_length(const struct var *var)
{
    size_t length = 1;
    for (int d = 1; d < var->rank; d++)
        length *= var->dims[d]->length;
    return length;
}

/* Whether a call that needs the other of define and data mode fails. */
static inline bool refuses_wrong_mode(const struct file *file)
{
    return !(file->format == NC_64BIT_DATA && differs(CDF5_CHANGES_MODE_BY_ITSELF));
}

static inline struct var *random_var(struct file *file)
{
    return &file->vars[below(file->var_count)];
}

static inline int varid_of(const struct file *file, const struct var *var)
{
    return var - file->vars;
}

/* A call on `file`, with the arguments of a printf that describes it. */
#define TRACED(file, call, ...) \
    (trace("%s%d: ", (file)->handle, (file)->number), trace(__VA_ARGS__), same_status(call))

/* main.c */
/* Whether this is stock's run, which the other is compared with. */
extern bool is_stock_run;
const char *path_of(enum library library, int number);
/* A new name for a file that stock's run writes, and the other run reads. */
const char *next_snapshot(void);

/* play.c */
/* Returns how many files the sequence made. */
int play(struct file files[FILES]);
int open_handle(struct file *file, int mode);
void sync_file(struct file *file);
void reopen(struct file *file);

/* second_open.c */
void look_through_reader(struct file *file);
void visit_by_second_writer(struct file *file);
void close_reader(struct file *file);

/* define.c */
struct dim *define_dimension(struct file *file, size_t length);
void define_dimensions(struct file *file);
void copy_dimensions(const struct file *from, struct file *to);
/* The bytes in the file from one record to the next. */
size_t record_size(const struct file *file);
nc_type random_type(const struct file *file);
void define_shaped_variable(struct file *file, nc_type type, int rank, struct dim *const dims[]);
void define_variable(struct file *file, bool with_records);
void set_fill_mode(struct file *file, bool no_fill);
void change_fill_value(struct file *file, struct var *var, bool defining);
void start_definitions(struct file *file);
void note_definitions_ended(struct file *file);
void end_definitions(struct file *file);
void copy_variable(struct file *from, struct file *to);

/* huge.c */
void define_huge_file(struct file *file);

/* header.c */
const char *new_name(void);
void change_attribute(struct file *file, bool defining);
void rename_something(struct file *file, bool defining);
/* All dimensions, variables and attributes as lines of text, to be freed. */
char *describe_header(int ncid);
void check_same_lines(const char *ours, const char *stock);
void compare_header(struct file *file);
void compare_fill_mode(struct file *file, struct var *var);

/* transfer.c */
void random_transfer(struct file *file, struct var *var, bool put);
void single_values(struct file *file, struct var *var);
void write_frame(struct file *file);
void inquire_records(struct file *file);

/* limits.c */
/* Replaces a few values by ones at or next to the limits of `target`. */
void plant_limits(void *values, size_t count, nc_type type, nc_type target);
/* Whether a value lies between the limits of `target`. */
bool fits(const void *value, nc_type type, nc_type target);

/* bytes.c */
/* Compares the file on disk with stock's at the same point of the sequence. */
void compare_bytes(const struct file *file, bool closed);

/* read_back.c */
void save_known_values(const struct file *file);
/* In a process without the shim: whether a compressed file holds what stock's classic one does. */
void read_back(int number);

#endif
