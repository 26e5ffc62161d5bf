/* The values that the patterns write: a real field, repeated end to end. */
#ifndef FIELD_H
#define FIELD_H

#include <stddef.h>

enum { FIELD_WINDOW = 1 << 21 };

/* Reads a variable of a netCDF file as floats. */
void field_read(const char *path, const char *variable);
/* These pass the field on to other processes, through a file in the working folder. */
void field_save(void);
void field_load(void);
/* FIELD_WINDOW values, which start at another place in the field for each `n`. */
const float *field_window(size_t n);

#endif
