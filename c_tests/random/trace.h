/* The readable trace of calls, and the record of stock's results. */
#ifndef TRACE_H
#define TRACE_H

#include "support.h"

void trace_begin(unsigned seed, bool recording);
void trace_end(void);
void trace(const char *format, ...) PRINTF_LIKE(1);
const char *list(const void *values, int count);
/* These record a result, or compare it with the record. */
int same_status(int status);
void same_values(const void *values, size_t count, size_t size);

#endif
