/* What every C test can use. A test program is a list of TESTs:
 *
 *     STEP(stock_reads_it) { ...nc_open("out.nc", ...)... }
 *
 *     TEST(a_record_reaches_the_file)
 *     {
 *         float *values = buffer_from(host_values, sizeof host_values);
 *         OK(nc_create("out.nc", GDS, &ncid));
 *         ...
 *         OK(nc_close(ncid));
 *         CHECK_EQ(report_pipeline("out.nc", "/ta", "written"), sizeof host_values);
 *         WITHOUT_SHIM(stock_reads_it, "");
 *     }
 *
 * Each TEST runs in a process and an empty folder of its own, so it may set NCGDS_* variables
 * before its first netCDF call. `PROGRAM [--except] NAME...` selects some. A program may have its
 * own main() instead; if it has STEPs too, that main() starts with serve_step(argc, argv).
 */
#ifndef SUPPORT_H
#define SUPPORT_H

#include "old_netcdf.h"

#include <netcdf.h>
#include <netcdf_gds.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define GDS (NC_NETCDF4 | NC_HDF5GDS)
#define LENGTH(array) (sizeof(array) / sizeof *(array))
#define SIZES(...) ((const size_t[]){__VA_ARGS__})
#define STRIDES(...) ((const ptrdiff_t[]){__VA_ARGS__})
#define PRINTF_LIKE(n) __attribute__((format(printf, n, n + 1)))

/* Checks. A failure prints where and why, and exits with status 1. */

#define FAIL(...) fail_at(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK(condition) ((condition) ? (void)0 : FAIL("%s", #condition))
#define CHECK_EQ(actual, expected) check_eq(__FILE__, __LINE__, #actual, (actual), (expected))
#define CHECK_BYTES(actual, expected, size) \
    check_bytes(__FILE__, __LINE__, #actual, (actual), (expected), (size))
/* A netCDF call returns the given status. */
#define RETURNS(call, expected) check_status(__FILE__, __LINE__, #call, (call), (expected))
#define OK(call) RETURNS(call, NC_NOERR)

_Noreturn void fail_at(const char *file, int line, const char *format, ...) PRINTF_LIKE(3);
void check_eq(const char *file, int line, const char *what, long long actual, long long expected);
void check_status(const char *file, int line, const char *call, int actual, int expected);
void check_bytes(const char *file, int line, const char *what, const void *actual,
                 const void *expected, size_t size);
enum { SKIPPED = 77 };
_Noreturn void skip(const char *why);

/* A formatted string that lives until the process ends. */
const char *text(const char *format, ...) PRINTF_LIKE(1);
/* A file's bytes with a NUL after them, to be freed. `size` may be NULL. */
char *read_file(const char *path, size_t *size);
void write_file(const char *path, const void *bytes, size_t size);
/* Collects what is written to stderr between the two calls. */
void capture_stderr(void);
const char *captured_stderr(void);
/* Kills this process after a minute. Unlike alarm(), it works while signals are blocked. */
void kill_if_hung(void);
/* A size in /proc/self/status, such as "VmHWM". */
size_t process_bytes(const char *field);
size_t open_descriptors(void);
/* The loaded libnetcdf's version: 40903 for 4.9.3. */
int netcdf_version(void);

/* Buffers in the memory that the test was registered for: the host's or a GPU's. */

bool on_device(void);
void *buffer_new(size_t size);
void *buffer_from(const void *host, size_t size);
void buffer_write(void *buffer, const void *host, size_t size);
void buffer_read(void *host, const void *buffer, size_t size);
void buffer_free(void *buffer);

/* A series: the float variable "ta"(time, x), whose records have known values. */

struct layout {
    size_t width;
    size_t chunk_records; /* 0 for 1 */
    size_t chunk_width;   /* 0 for the whole width */
    int deflate;          /* the level, with shuffle */
};
struct series {
    int ncid, varid;
    size_t width;
};
float series_value(size_t record, size_t x);
struct series series_define(int ncid, const char *name, struct layout layout);
struct series series_create(const char *path, int mode, struct layout layout);
struct series series_open(const char *path, int mode);
/* These move one record through a buffer_new() buffer. */
int series_put(struct series series, size_t record);
bool series_has(struct series series, size_t record);
/* Whether stock libnetcdf finds exactly this many records in the file, all of them right. */
bool stock_reads_series(const char *path, size_t records);
/* The same, but more records may follow, with any values. */
bool stock_reads_first_records(const char *path, size_t records);
/* NC_HDF5GDS where the shim is loaded, so that one step can serve it and stock. */
int gds_flag(void);

/* The report of NCGDS_REPORT. `path` is the one given to create or open, `variable` a full name
 * such as "/ta", and either may be NULL for all. `direction` is "written" or "read". Counts are
 * summed over every time that the file was closed. */

/* `route` is "cufile", "staged", "host" or "stock". */
long long report_bytes(const char *path, const char *variable, const char *direction,
                       const char *route);
/* The bytes of buffer_new() memory that our pipeline carried: host, or else cufile and staged. */
long long report_pipeline(const char *path, const char *variable, const char *direction);
/* The driver at the file's last close, or "" if the report does not have the file. */
const char *report_driver(const char *path);
/* A number under "process", as it stood at this process's last close. */
long long report_process(const char *key);
/* Whether one of the variable's notes contains `words`; "" asks for any note. */
bool report_has_note(const char *path, const char *variable, const char *words);

/* Steps: functions of this program that run in a fresh process, in the same folder. */

#define TEST(name) ENTRY(name, true)
/* The body of a STEP has the string `arg`. */
#define STEP(name) ENTRY(name, false)
/* These run a step, which must succeed. */
#define WITHOUT_SHIM(step, arg) ((void)step, CHECK_EQ(run_step(STOCK, #step, (arg)), 0))
#define WITH_SHIM(step, arg) ((void)step, CHECK_EQ(run_step(SHIM, #step, (arg)), 0))

enum library { STOCK, SHIM };
/* These return the exit status, or 128 plus the signal. STOCK also means host memory. */
int run_step(enum library library, const char *name, const char *arg);
int run_command(enum library library, const char *const argv[]);
int wait_for(int pid);
void serve_step(int argc, char **argv);
bool shim_is_loaded(void);

/* Whether stock libnetcdf finds the same dimensions, attributes, storage settings and values in
 * two files. It prints the first difference. Scripts can run `same_files [--values] A B`. */
bool same_files(const char *a, const char *b);

/* The rest is how TEST and STEP register themselves. */

struct entry {
    const char *name;
    void (*run)(const char *arg);
    bool is_test;
    struct entry *next;
};
extern struct entry *entries;
void add_entry(struct entry *entry);

#define ENTRY(name, is_test)                                                                       \
    static void name(const char *arg);                                                             \
    __attribute__((constructor)) static void register_##name(void)                                 \
    {                                                                                              \
        static struct entry entry = {#name, name, is_test, NULL};                                  \
        add_entry(&entry);                                                                         \
    }                                                                                              \
    static void name(__attribute__((unused)) const char *arg)

#endif
