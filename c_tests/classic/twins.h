/* Runs one step twice, under stock and under the shim, and compares what the two runs leave. */
#ifndef TWINS_H
#define TWINS_H

#include "support.h"

/* For the step: "ours.nc" under the shim, and else "stock.nc". */
const char *own_file(void);
/* For the step: adds a line to its log. It is written at once, so a kill keeps it. */
void observe(const char *format, ...) PRINTF_LIKE(1);
/* Logs a call's status, and gives it. */
#define OBSERVE(call) observe_status(#call, (call))
int observe_status(const char *call, int status);
/* For a log line that stands for many values. */
unsigned long long checksum(const void *bytes, size_t size);

/* Both runs must end with `status`, and have the same log. The report is then of this run alone. */
void run_twins(const char *step, const char *arg, int status);
#define SAME_LOG(step, arg) ((void)step, run_twins(#step, (arg), 0))
/* The two files must have the same bytes too. */
#define SAME_BYTES(step, arg) (SAME_LOG(step, arg), check_same_bytes())
void check_same_bytes(void);

#endif
