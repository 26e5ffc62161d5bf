/* The model's output file. A call that fails ends the program, with one line on stderr. */
#ifndef HISTORY_H
#define HISTORY_H

#include <stdbool.h>
#include <stddef.h>

/* Defines the variables, with shuffle and deflate 1 and a chunk for each level. `flags` are added
 * to the mode. */
int history_create(const char *path, int flags);

/* Makes a put for each variable. `frame` may be in host or device memory. */
void history_put(int ncid, size_t record, const float *frame);

void history_sync(int ncid);
void history_close(int ncid);

/* Whether libnetcdf reads exactly these frames, bit for bit. If not, stderr says where. The file is
 * opened without NC_HDF5GDS, so ncgds has no part in the reading. */
bool history_holds(const char *path, const float *frames, size_t records);

#endif
