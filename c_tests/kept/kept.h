/* No program can tell a kept file from a closed one.
 *
 * A scenario runs with stock libnetcdf and with the shim, and the two transcripts must be equal. Each
 * run has a folder of its own, with these files, all old enough to be kept:
 *
 *     a.nc, 0.nc, 1.nc...   version 1 of the sample
 *     b.nc, sub/a.nc        version 2, which has the same size
 *     soft.nc, hard.nc      links to a.nc
 *     plain.nc              the HDF5 dataset "v", and so has target.nc
 *     linked.nc, virtual.nc an external link to that of target.nc, and a virtual dataset of it
 *     filtered.nc           "v" with the filter NEGATE
 */
#ifndef KEPT_H
#define KEPT_H

#include "../guest/plain_hdf5.h"
#include "../guest/transcript.h"

#define SCENARIO(name) TEST(name)

enum { WIDTH = 4, NUMBERED_FILES = 42, NEGATE = 511 };

void write_sample(const char *path, int version);
/* Changes an attribute and a value, and adds a record. */
void edit_sample(const char *path);
/* Says all that there is to know of an open sample. */
void describe(int ncid);

/* How the shim must have come by an open. */
enum origin { ANEW, KEPT, EITHER };
/* Closes a file. The `origin` is that of all opens since the last such close. */
void close_from(int ncid, enum origin origin);
/* Opens a sample, describes it and closes it. */
void visit(const char *path, enum origin origin);
/* Visits a new sample until it is known to be kept. */
void get_kept(const char *path);
/* The same as `visit`, for a file that has only "v", which need not be readable. */
void visit_plain(const char *path, enum origin origin);

void register_negate(void);
void copy_bytes(const char *from, const char *to);
/* Returns once all that has been changed so far is old enough to be kept. */
void let_files_settle(void);

#endif
