/* Values to write: compressible ones, noise, and those at the edges of each type's range. */
#include "values.h"

#include <float.h>
#include <limits.h>
#include <math.h>

size_t size_of_atomic(nc_type type)
{
    size_t size;
    OK(nc_inq_type(0, type, NULL, &size));
    return size;
}

static const int64_t integer_edges[] = {
    0, -1, 127, 128, -128, -129, 255, 256, 32767, 32768, -32768, -32769, 40000, 65535, 65536,
    16777217, INT_MAX, INT_MAX + 1LL, INT_MIN, INT_MIN - 1LL, UINT_MAX, UINT_MAX + 1LL,
    (1LL << 53) + 1, LLONG_MAX, LLONG_MIN, NC_FILL_BYTE, NC_FILL_SHORT, NC_FILL_INT,
};

static const double real_edges[] = {
    NAN, -0.0, INFINITY, -INFINITY, 1e300, -1e300, FLT_MAX, -FLT_MAX, 1e-42, 1e-310, 0.5, -0.5,
    127.5, -128.5, 255.5, 1e19, 2e19, NC_FILL_FLOAT, NC_FILL_DOUBLE,
};

static void store(void *value, nc_type type, size_t size, int64_t integer, double real)
{
    if (type == NC_FLOAT)
        *(float *)value = real;
    else if (type == NC_DOUBLE)
        *(double *)value = real;
    else
        memcpy(value, &integer, size);
}

void sprinkle(void *values, size_t count, nc_type type, double value)
{
    size_t size = size_of_atomic(type);
    for (size_t i = 0; i < count; i++)
        if (percent(20))
            store((char *)values + i * size, type, size, 0, value);
}

void avoid(void *values, size_t count, nc_type type, double value)
{
    size_t size = size_of_atomic(type);
    for (size_t i = 0; i < count; i++) {
        void *at = (char *)values + i * size;
        if ((float)(type == NC_FLOAT ? *(float *)at : *(double *)at) == (float)value)
            store(at, type, size, 0, -1.75);
    }
}

void random_values(void *values, size_t count, nc_type type, size_t size, bool tame)
{
    enum { CONSTANT, RAMP, SMALL, FILLS, EDGES, NOISE };
    int kind = percent(tame ? 100 : 70) ? between(CONSTANT, FILLS) : between(EDGES, NOISE);
    int64_t base = below(100);
    char *value = values;
    for (size_t i = 0; i < count; i++, value += size) {
        if (kind == NOISE || type > NC_MAX_ATOMIC_TYPE) {
            for (size_t byte = 0; byte < size; byte++)
                value[byte] = random_bits();
        } else if (kind == EDGES && percent(30)) {
            int64_t integer = integer_edges[below(LENGTH(integer_edges))];
            store(value, type, size, integer,
                  percent(50) ? integer : real_edges[below(LENGTH(real_edges))]);
        } else if (kind == FILLS && percent(10)) {
            store(value, type, size, 0, percent(50) ? 0 : NC_FILL_FLOAT);
        } else if (kind == CONSTANT || kind == RAMP) {
            int64_t integer = kind == RAMP ? (base + (int64_t)i) % 120 : base;
            store(value, type, size, integer, integer + 0.125);
        } else {
            int64_t integer = below(120);
            store(value, type, size, integer, integer + below(1 << 30) * 0x1p-30);
        }
    }
}
