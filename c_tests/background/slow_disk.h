/* Holds back the writes of ncgds's threads, so that a test knows that a call has not waited for them. */
#ifndef SLOW_DISK_H
#define SLOW_DISK_H

#include "support.h"

/* The tests have ncgds preloaded, not linked. */
#pragma weak ncgds_wait

enum { RECORDS = 5 };
/* Its last chunk is only partly filled by RECORDS records. */
extern const struct layout frame_layout;

/* From now on, only the main thread can write. A call that waits for another hangs, and is killed. */
void hold_writes(void);
/* The writes go on after a moment, in which the test does what must wait for them. */
void release_writes(void);
/* The same, but each then finds the disk full. */
void fail_writes(void);

/* With NCGDS_BACKGROUND set and the writes held, creates a file and puts RECORDS records. */
struct series put_frame(const char *path);

#endif
