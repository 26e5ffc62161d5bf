/* A sequence is a seeded run of netCDF calls. Stock plays it first and records every status and
 * every value read; then it is played through the shim, which must give the same. The generator
 * looks only at the seed and at those results, so both runs make the same calls. */
#ifndef SEQUENCE_H
#define SEQUENCE_H

#include "old_stock.h"
#include "trace.h"
#include "values.h"

enum { MAX_RANK = 4, MAX_DIMS = 16, MAX_VARS = 16, MAX_GROUPS = 4, MAX_VALUE_SIZE = 24 };

struct dim {
    int id;
    int group;
    bool unlimited;
    size_t limit;  /* the length, or how far we let an unlimited dimension grow */
    size_t length; /* the length now */
    bool may_get_coordinate;
    bool untracked; /* the length does not follow from the puts alone, so we ask for it */
};

/* Who must carry a variable's host data. */
enum carrier { PIPELINE, LIBNETCDF, EITHER };

struct var {
    const char *name;
    int id;
    int group;
    nc_type type;
    size_t size;
    int rank;
    struct dim *dims[MAX_RANK];
    size_t extent[MAX_RANK]; /* how far this variable itself is known to reach */
    size_t chunk[MAX_RANK];  /* zeros unless chunked */
    int most_records;        /* the maximum size of a foreign dataset; 0 if there is none */
    bool is_coordinate;
    bool has_fill_value;
    bool unfilled;   /* what was never written has no defined value */
    bool big_endian;
    bool reopened;   /* defined before the file was last opened */
    enum carrier carrier;
    int quantize;
    /* The last two _FillValues of a quantized variable, the newer first; 0 if there was none. */
    double fills[2];
};

struct file {
    const char *path;
    int format; /* the format's bits in the create mode */
    bool diskless;
    bool foreign; /* h5py has made it */
    int flag;   /* NC_HDF5GDS, or 0 for stock and for opting in through the environment */
    int ncid;
    int reader; /* a second, read-only ncid of the same file, or -1 */
    bool writable;
    bool defining;
    bool dimensions_are_stored;
    bool no_fill;
    int group_count, dim_count, var_count;
    nc_type user_types[3];
    struct dim dims[MAX_DIMS];
    struct var vars[MAX_VARS];
    /* Bytes that the report must show, indexed by `put`: all that moved, and those which the
     * host pipeline has no reason to leave to libnetcdf. */
    long long moved[2], for_pipeline[2];
};

static inline bool is_netcdf4(const struct file *file)
{
    return file->format & NC_NETCDF4;
}

static inline bool is_enhanced(const struct file *file)
{
    return file->format == NC_NETCDF4;
}

/* A call, with the arguments of a printf that describes it. */
#define TRACED(call, ...) (trace(__VA_ARGS__), same_status(call))

/* define.c */
extern const char *const group_paths[MAX_GROUPS];
int group_id(int ncid, int group);
void end_definitions(struct file *file);
void define_file(struct file *file);
void define_variable(struct file *file);
void define_quantized_variable(struct file *file);
void define_fill_value(struct file *file, struct var *var);

/* foreign.c */
/* Whether the sequences start from files that h5py makes. */
bool plays_foreign_files(void);
/* Gives each seed's folder stock.nc and ours.nc, and the files that they link to. */
void make_foreign_files(const char *seeds);
void discover_file(struct file *file);

/* transfer.c */
void random_transfer(struct file *file, struct var *var, bool put);
void write_whole(struct file *file, struct var *var);
void write_last_value(struct file *file, struct var *var);
void single_values(struct file *file, struct var *var);
void inquire_length(struct file *file, struct dim *dim);

/* play.c */
void play(struct file *file);

#endif
