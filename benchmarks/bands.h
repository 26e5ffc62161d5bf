/* What shared_file_speed asks of its MPI ranks, and what they answer. */
#ifndef BANDS_H
#define BANDS_H

#include <stdbool.h>

enum chunks { OWN, ACROSS, DEFAULT };

/* The step `bands` finds this in the file "job", and leaves its result in the file "result". */
struct job {
    enum chunks chunks;
    bool deflated, real, tiny;
    char to_write[16]; /* may be empty */
    char to_read[16];
};

struct result {
    double write_seconds, read_seconds;
    long long value_bytes, file_bytes;
    int ranks;
};

#endif
