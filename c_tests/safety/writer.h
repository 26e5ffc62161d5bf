/* A small run that writes and syncs records while its file I/O is made to fail, and the judge
 * that has stock libnetcdf look for the records that were synced. */
#ifndef WRITER_H
#define WRITER_H

#include "support.h"

/* io_faults.c */
enum fault {
    FULL_ONCE,  /* the Nth write or reservation fails */
    FULL_SINCE, /* so does every later one that needs space */
    SIZE_LIMIT, /* RLIMIT_FSIZE is N times SIZE_STEP */
    KILL,       /* SIGKILL arrives just before the Nth write */
};
enum { SIZE_STEP = 1500 };
void arm_fault(enum fault fault, int n);

/* writer.c */
enum { RECORDS = 10, LAYOUTS = 4 };
extern const char *const layout_names[LAYOUTS];

struct run {
    int exit_status;
    int error;      /* the first status that was not NC_NOERR */
    int synced;     /* records covered by a sync or close that succeeded */
    bool completed; /* nc_close returned NC_NOERR */
};
/* Writes LAYOUT-N.nc in a child process, whose stderr goes to LAYOUT-N.log. */
struct run run_writer(int layout, enum fault fault, int n);
/* How many of the runs since the last call left a file that lacks a synced record. */
int count_losses(void);

#endif
