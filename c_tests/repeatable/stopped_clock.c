/* A library to preload, which stops the time of day. HDF5 stores the second at which each
 * user-defined type was made, so even stock's files would differ from run to run. */
#include <sys/time.h>
#include <time.h>

enum { NOW = 1700000000 };

int gettimeofday(struct timeval *restrict now, void *restrict zone)
{
    (void)zone;
    *now = (struct timeval){.tv_sec = NOW};
    return 0;
}

time_t time(time_t *now)
{
    if (now)
        *now = NOW;
    return NOW;
}
