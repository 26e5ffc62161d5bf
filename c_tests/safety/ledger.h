/* A loop of puts that may be stopped at any moment. Its ledger outlives the process, and tells
 * stock libnetcdf which values the file has to hold. */
#ifndef LEDGER_H
#define LEDGER_H

#include "support.h"

#include <stdatomic.h>

struct ledger {
    char path[64];
    size_t width, records; /* the puts go round these records, with new values each time */
    int ncid, varid;
    atomic_size_t returned; /* the number of puts that have returned */
    atomic_size_t synced;   /* how many of them came before a sync that succeeded */
    size_t promised;        /* how many the file must keep; set by the test */
    int close_status;
};

/* The ledger is in memory that forked children share. */
struct ledger *ledger_new(const char *path, size_t width, size_t records);
/* Creates the file and defines a series in it. */
void ledger_create(struct ledger *ledger, int mode, struct layout layout);
/* These do not allocate, and have no cancellation point of their own. A width of 1 is put and got
 * with nc_put_var1 and nc_get_var1. */
void ledger_put(struct ledger *ledger);
void ledger_get(struct ledger *ledger, size_t record);
void ledger_sync(struct ledger *ledger);

/* Has stock libnetcdf check every ledger of this test. Each value must come from the last promised
 * put to its record, or from a later one that had begun. */
void check_ledgers(void);
/* The report has every put that returned, and has it in the pipeline. */
void check_ledger_took_pipeline(const struct ledger *ledger);

#endif
