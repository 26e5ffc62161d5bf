/* What this process has read and written. */
#ifndef TRAFFIC_H
#define TRAFFIC_H

#include <stddef.h>

struct traffic {
    size_t bytes, calls; /* of read and write system calls together */
    size_t bytes_read, bytes_written, reads;
};
struct traffic traffic_so_far(void);
struct traffic traffic_since(struct traffic start);
/* Unlike process_bytes(), it adds nothing to the traffic. */
size_t resident_bytes(void);

#endif
