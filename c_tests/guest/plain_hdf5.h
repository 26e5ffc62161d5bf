/* Makes with plain HDF5 what libnetcdf can open but not create. */
#ifndef PLAIN_HDF5_H
#define PLAIN_HDF5_H

#include "support.h"

#include <hdf5.h>

/* An HDF5 call succeeds. */
#define H5_OK(call) CHECK((call) >= 0)

/* Every dataset has SIZE floats, and CHUNK in a chunk. */
enum { SIZE = 24, CHUNK = 8 };
#define EACH_STORAGE(storage)                                                                      \
    for (const char **next = (const char *[]){"contiguous", "chunked", "compressed", NULL},        \
                    *storage;                                                                      \
         (storage = *next); next++)

/* These track the order of their links, or libnetcdf would not write to them. */
hid_t create_file(const char *path);
hid_t create_group(hid_t parent, const char *name);

/* Creation properties for one of the words in EACH_STORAGE. */
hid_t stored_as(const char *storage);
/* A dataset that nothing was written to. This closes `space` and `properties`. */
hid_t create_dataset(hid_t parent, const char *name, hid_t space, hid_t properties);
hid_t create_space(hsize_t size, hsize_t most);
/* These write values that count up from `first`. */
void write_dataset(hid_t dataset, float first);
void add_dataset(hid_t parent, const char *name, const char *storage, float first);

#endif
