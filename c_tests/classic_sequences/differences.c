/* Which switches of differences.h are on. */
#include "differences.h"

#include <stdlib.h>
#include <string.h>

#define AS_STRING(name) #name,
static const char *const names[] = {DIFFERENCES(AS_STRING)};

bool compressing(void)
{
    return getenv("NCGDS_COMPRESS") != NULL;
}

bool differs(enum difference difference)
{
    const char *strict = getenv("NCGDS_TEST_STRICT");
    if (strict && (strcmp(strict, "all") == 0 || strstr(strict, names[difference])))
        return false;
    return compressing();
}
