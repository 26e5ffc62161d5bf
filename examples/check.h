/* The examples stop at the first error. */
#include <netcdf.h>
#include <stdio.h>
#include <stdlib.h>

static _Noreturn void die(const char *what, const char *why)
{
    fprintf(stderr, "%s: %s\n", what, why);
    exit(1);
}

#define NC(call)                                                                                   \
    do {                                                                                           \
        int status = (call);                                                                       \
        if (status != NC_NOERR)                                                                    \
            die(#call, nc_strerror(status));                                                       \
    } while (0)
