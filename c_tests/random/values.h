/* Values for the random tests to write. */
#ifndef VALUES_H
#define VALUES_H

#include "random.h"

size_t size_of_atomic(nc_type type);
/* `tame` values are never NaN, infinite or a negative zero, even once converted. */
void random_values(void *values, size_t count, nc_type type, size_t size, bool tame);
/* Replaces some floats or doubles by `value`. */
void sprinkle(void *values, size_t count, nc_type type, double value);
/* Replaces the floats or doubles that equal `value` as floats. */
void avoid(void *values, size_t count, nc_type type, double value);

#endif
