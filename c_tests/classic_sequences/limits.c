/* Values at and next to the limits of each type. A long double holds every one of them. */
#include "sequence.h"

#include <float.h>
#include <limits.h>
#include <math.h>

static const struct {
    long double least, most;
} limits[] = {
    [NC_BYTE] = {SCHAR_MIN, SCHAR_MAX},  [NC_UBYTE] = {0, UCHAR_MAX},
    [NC_SHORT] = {SHRT_MIN, SHRT_MAX},   [NC_USHORT] = {0, USHRT_MAX},
    [NC_INT] = {INT_MIN, INT_MAX},       [NC_UINT] = {0, UINT_MAX},
    [NC_INT64] = {LLONG_MIN, LLONG_MAX}, [NC_UINT64] = {0, ULLONG_MAX},
    [NC_FLOAT] = {-FLT_MAX, FLT_MAX},    [NC_DOUBLE] = {-DBL_MAX, DBL_MAX},
};

#define NUMERIC_TYPES(X)                                                                           \
    X(NC_BYTE, int8_t) X(NC_UBYTE, uint8_t) X(NC_SHORT, int16_t) X(NC_USHORT, uint16_t)            \
    X(NC_INT, int32_t) X(NC_UINT, uint32_t) X(NC_INT64, int64_t) X(NC_UINT64, uint64_t)            \
    X(NC_FLOAT, float) X(NC_DOUBLE, double)

static long double load(const void *value, nc_type type)
{
#define LOAD(name, c_type) \
    if (type == name)      \
        return *(const c_type *)value;
    NUMERIC_TYPES(LOAD)
    FAIL("type %d is not numeric", type);
}

static void store(void *value, nc_type type, long double number)
{
    number = fminl(fmaxl(number, limits[type].least), limits[type].most);
#define STORE(name, c_type) \
    if (type == name)       \
        *(c_type *)value = number;
    NUMERIC_TYPES(STORE)
}

/* Now and then turns a real into its neighbour, or into one that is not finite. */
static void nudge_real(void *value, nc_type type)
{
    double direction = ONE_OF(double, INFINITY, -INFINITY);
    double special = ONE_OF(double, NAN, -NAN, INFINITY, -INFINITY);
    int choice = below(100);
    if (type == NC_FLOAT && choice < 50)
        *(float *)value = choice < 10 ? special : nextafterf(*(float *)value, direction);
    if (type == NC_DOUBLE && choice < 50)
        *(double *)value = choice < 10 ? special : nextafter(*(double *)value, direction);
}

void plant_limits(void *values, size_t count, nc_type type, nc_type target)
{
    size_t size = size_of_atomic(type);
    /* With the limits alone, the call must stay free of NC_ERANGE wherever stock's does. */
    bool exact = percent(40);
    for (int n = ONE_OF(int, 1, 1, 2, 8); n > 0; n--) {
        size_t anywhere = below(count);
        void *value = (char *)values + ONE_OF(size_t, 0, count - 1, anywhere, anywhere) * size;
        long double limit = percent(50) ? limits[target].least : limits[target].most;
        store(value, type, exact ? limit : limit + ONE_OF(double, 0, 0, 1, -1, 0.5, -0.5));
        if (!exact)
            nudge_real(value, type);
    }
}

bool fits(const void *value, nc_type type, nc_type target)
{
    long double number = load(value, type);
    /* Before 4.9.3 netCDF-4 turns every real from 2^63 up into 2^63. */
    bool is_real = type == NC_FLOAT || type == NC_DOUBLE;
    if (is_real && target == NC_UINT64 && netcdf_version() < 40903)
        target = number < 0 ? target : NC_INT64;
    return number >= limits[target].least && number <= limits[target].most;
}
