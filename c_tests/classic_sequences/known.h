/* Which values are known: those that were put or filled. Under NC_NOFILL the others are not merely
 * zeros or old values. libnetcdf's buffer leaves pieces of other blocks in them, which depend on
 * the order of its reads and writes, and a compressed file has fill there. */
#ifndef KNOWN_H
#define KNOWN_H

#include "call.h"

/* For a variable whose definition has just been stored. */
void start_tracking(struct file *file, struct var *var);
/* New records are known if the file is in fill mode. */
void set_record_count(struct file *file, size_t records);
void note_put(struct var *var, const struct call *call, const void *values);
void note_copy(const struct var *from, struct var *to);
/* Zeroes the unknown values that a get has read, and returns whether there were any. */
bool blank_unknown(const struct var *var, const struct call *call, void *values, size_t size);
/* Zeroes the values of a get that do not fit its memory type. It reads them again to tell. */
void blank_out_of_range(const struct file *file, const struct var *var, const struct call *call,
                        void *values);

#endif
