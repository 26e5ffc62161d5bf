/* A variable (time, level, row, column) of which each rank has a band of rows. */
#ifndef BANDS_H
#define BANDS_H

#include "support.h"

#include <mpi.h>
#include <netcdf_par.h>

struct bands {
    size_t levels, rows, columns; /* The rows are one rank's. */
    size_t chunk_rows;            /* A chunk is so many rows of one level. */
    bool deflate;
};

extern int rank, ranks;
void start_ranks(int argc, char **argv);

/* Of one rank's part of a record. */
size_t band_bytes(struct bands bands);
/* That part in host memory, to be freed. */
float *band_values(struct bands bands, int of_rank, size_t record);

/* Gives the ncid of a file whose first variable is collective. */
int bands_create(const char *path, int mode, struct bands bands);
int bands_open(const char *path, int mode);
int band_put(int ncid, struct bands bands, size_t record, const float *buffer);
int band_get(int ncid, struct bands bands, size_t record, float *buffer);

/* Checks the first records of the file in a serial process without the shim. Collective. */
void check_with_stock(const char *path, struct bands bands, size_t records);

/* Whether the address of a call lies in the shim. */
bool is_in_shim(const void *address);
#define CALLED_BY_SHIM() is_in_shim(__builtin_return_address(0))

#endif
