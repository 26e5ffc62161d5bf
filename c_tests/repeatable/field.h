/* What the seeded jobs share: variables (record, y, x) of every kind of storage, their values, and
 * the memory settings. The draws depend on the seed alone, and so are the same under stock. */
#ifndef FIELD_H
#define FIELD_H

#include "../random/random.h"

enum kind { DEFLATED, UNFILTERED, CONTIGUOUS, TINY, STRINGS, KINDS };
enum { CONTIGUOUS_RECORDS = 6, MAX_BOX_VALUES = 1 << 19 };

struct field {
    enum kind kind;
    int varid;
    size_t rows, columns;
    size_t records; /* how far puts have reached */
};

struct box {
    size_t start[3], count[3];
};

/* Seeds the draws, and sets and prints the seed's memory limits. It comes before any netCDF call.
 * False if the seed leaves the limits at their defaults. */
bool start_job(unsigned seed);
/* A record has up to `most_values` values, and a multiple of `bands` rows. */
struct field define_field(int ncid, enum kind kind, size_t most_values, size_t bands);
void put_attribute(int ncid, int varid);

struct box whole_record(const struct field *field, size_t record);
/* Part of one or two of the records that the field has. */
struct box any_box(const struct field *field);
/* The next record, or any once a contiguous variable is full. */
size_t next_record(const struct field *field);
void put_box(int ncid, struct field *field, struct box box);
void get_box(int ncid, const struct field *field, struct box box);
/* Writes a checksum of all that was got. */
void save_checksum(const char *path);

#endif
