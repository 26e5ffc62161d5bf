/* A step runs with stock libnetcdf and with the shim, each time in a new folder, and says what it
 * sees. The two transcripts must be equal, and so must the datasets that are left on disk. */
#ifndef TRANSCRIPT_H
#define TRANSCRIPT_H

#include "support.h"

/* Afterwards the test is in the folder of the run with the shim, and can read its report. */
#define SAME_AS_STOCK(step, arg) ((void)step, same_as_stock(#step, (arg)))
void same_as_stock(const char *step, const char *arg);

void say(const char *format, ...) PRINTF_LIKE(1);
void say_values(const char *what, const float *values, size_t count);
#define SAY_STATUS(call) say("%s returns %d", #call, (call))

/* Opens a file with the flag, where the shim is loaded. */
int open_file(const char *path, int mode);

/* These move `count` steps of the first dimension of the float variable with this full name,
 * through a buffer_new() buffer. Puts count up from `first`, and gets say what they find. */
int put(int ncid, const char *name, size_t start, size_t count, float first);
int get(int ncid, const char *name, size_t start, size_t count);
/* The same with nc_put_var and nc_get_var, which leave the shape to the library. */
int put_all(int ncid, const char *name, float first);
int get_all(int ncid, const char *name);

/* These check in the report which path all of a variable's bytes took. */
void check_in_pipeline(const char *path, const char *variable);
void check_left_to_libnetcdf(const char *path, const char *variable);

#endif
