/* A small model's output in a classic file:
 *
 *     float orography(x), land(x);  double time(time);  float ta(time, x), hus(time, x);
 */
#ifndef MODEL_H
#define MODEL_H

#include "support.h"

enum { OROGRAPHY, LAND, TIME, TA, HUS };
/* A field is a fixed variable, or one record of ta or hus. No two start at a block's boundary. */
enum { WIDTH = 50001, FIELD_BYTES = WIDTH * sizeof(float) };

/* The first gives the ncid of a file that is still in define mode. */
int model_define(const char *path, int mode);
int model_create(const char *path, int mode);
int model_open(const char *path, int mode);
size_t model_records(int ncid);

float model_value(int varid, size_t record, size_t x);
/* Puts a field from a buffer_new() buffer, or one value of time. */
int model_put(int ncid, int varid, size_t record);
/* Puts time, ta and hus, and stops at the first error. */
int model_put_record(int ncid, size_t record);

/* How many of a field's elements have their model_value(), and how many have the fill value. */
struct census {
    size_t values, fill;
};
struct census model_census(int ncid, int varid, size_t record);
#define CHECK_VALUES(ncid, varid, record) CHECK_EQ(model_census(ncid, varid, record).values, WIDTH)
#define CHECK_FILL(ncid, varid, record) CHECK_EQ(model_census(ncid, varid, record).fill, WIDTH)
/* The first records of the open file are as model_put_record() has put them. */
void model_check_records(int ncid, size_t records);
/* Whether stock libnetcdf finds exactly so many records in the file, all of them right. */
bool stock_reads_model(const char *path, size_t records);

#endif
