/* A float variable "ta" of (time, y, x) with known values, moved one record a call. */
#ifndef FIELD_H
#define FIELD_H

#include "cuda_support.h"

struct field {
    size_t records, rows, columns;
    /* Zeros leave the chunk sizes to libnetcdf. */
    size_t chunks[3];
    /* Time has a fixed length. Without chunk sizes, the variable is then contiguous. */
    bool fixed;
    bool no_fill;
    /* The buffers hold doubles. */
    bool doubles;
    /* Shuffle and deflate. */
    bool compressed;
    /* The mode of nc_create, if it is not NC_NETCDF4 | NC_HDF5GDS. */
    int mode;
};

/* The size of a buffer that holds all records. */
size_t field_bytes(struct field field);
/* All values in host memory, to be freed. */
void *field_values(struct field field);
/* Puts all values into any memory that CUDA can copy to, and waits until they are there. */
void *field_upload(struct field field, void *buffer);
/* The same, in a new buffer of the current context. */
void *field_on_device(struct field field);
void field_erase(struct field field, void *buffer);
void field_check_buffer(struct field field, const void *buffer);

int field_create(const char *path, struct field field);
/* These stop at the first error, and return it. */
int field_put(int ncid, struct field field, const void *buffer);
int field_get(int ncid, struct field field, void *buffer);

/* A whole file from and to `buffer`, which must succeed. */
void field_write(const char *path, struct field field, const void *buffer);
void field_read(const char *path, struct field field, void *buffer);
/* Reads the file into host memory without the flag: here, or in a process without the shim. */
void field_check_file(const char *path, struct field field);
void field_check_with_stock(const char *path, struct field field);

/* Writes the values in `buffer` to the file, checks it with stock, and reads it back. */
void field_round_trip(const char *path, struct field field, void *buffer);
/* The report must have every byte of the field under `route`. */
#define CHECK_ROUTE(path, field, direction, route) \
    CHECK_EQ(report_bytes(path, "/ta", direction, route), field_bytes(field))

#endif
