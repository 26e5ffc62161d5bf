#include "ledger.h"

#include <fcntl.h>
#include <glob.h>
#include <sys/mman.h>
#include <unistd.h>

/* Put N writes the part of `pattern` that starts at N % SHIFTS, a prime. */
enum { MAX_WIDTH = 1 << 18, SHIFTS = 4099 };
static float pattern[MAX_WIDTH + SHIFTS];
static float got[MAX_WIDTH];

static struct ledger *map_ledger(const char *path)
{
    int file = open(path, O_RDWR | O_CREAT, 0644);
    CHECK(file >= 0 && ftruncate(file, sizeof(struct ledger)) == 0);
    struct ledger *ledger = mmap(NULL, sizeof *ledger, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    CHECK(ledger != MAP_FAILED);
    close(file);
    if (pattern[1] == 0)
        for (size_t x = 0; x < LENGTH(pattern); x++)
            pattern[x] = series_value(0, x);
    return ledger;
}

struct ledger *ledger_new(const char *path, size_t width, size_t records)
{
    struct ledger *ledger = map_ledger(text("%s.ledger", path));
    CHECK(width <= MAX_WIDTH && strlen(path) < sizeof ledger->path);
    strcpy(ledger->path, path);
    ledger->width = width;
    ledger->records = records;
    return ledger;
}

void ledger_create(struct ledger *ledger, int mode, struct layout layout)
{
    CHECK_EQ(layout.width, ledger->width);
    struct series series = series_create(ledger->path, mode, layout);
    ledger->ncid = series.ncid;
    ledger->varid = series.varid;
}

void ledger_put(struct ledger *ledger)
{
    size_t start[] = {ledger->returned % ledger->records, 0};
    const float *values = pattern + ledger->returned % SHIFTS;
    if (ledger->width == 1)
        OK(nc_put_var1_float(ledger->ncid, ledger->varid, start, values));
    else
        OK(nc_put_vara_float(ledger->ncid, ledger->varid, start, SIZES(1, ledger->width), values));
    ledger->returned++;
}

void ledger_get(struct ledger *ledger, size_t record)
{
    size_t start[] = {record, 0};
    if (ledger->width == 1)
        OK(nc_get_var1_float(ledger->ncid, ledger->varid, start, got));
    else
        OK(nc_get_vara_float(ledger->ncid, ledger->varid, start, SIZES(1, ledger->width), got));
}

void ledger_sync(struct ledger *ledger)
{
    OK(nc_sync(ledger->ncid));
    ledger->synced = ledger->returned;
}

/* Whether `value` is from this put, or from a later one to the same record. */
static bool is_as_new_as(const struct ledger *ledger, size_t put, size_t x, float value)
{
    for (; put <= ledger->returned; put += ledger->records)
        if (value == pattern[put % SHIFTS + x])
            return true;
    return false;
}

static void check_ledger(const struct ledger *ledger)
{
    size_t records = ledger->promised < ledger->records ? ledger->promised : ledger->records;
    float *values = malloc(records * ledger->width * sizeof *values);
    int ncid;
    CHECK(records > 0);
    int status = nc_open(ledger->path, NC_NOWRITE, &ncid);
    if (status == NC_NOERR)
        status = nc_get_vara_float(ncid, ledger->varid, SIZES(0, 0), SIZES(records, ledger->width),
                                   values);
    if (status != NC_NOERR)
        FAIL("%s does not have %zu records: %s", ledger->path, records, nc_strerror(status));
    for (size_t put = ledger->promised - records; put < ledger->promised; put++)
        for (size_t x = 0; x < ledger->width; x++)
            if (!is_as_new_as(ledger, put, x, values[put % ledger->records * ledger->width + x]))
                FAIL("%s lacks value %zu of put %zu, of %zu promised", ledger->path, x, put,
                     ledger->promised);
    OK(nc_close(ncid));
    free(values);
}

STEP(check_every_ledger)
{
    glob_t ledgers;
    CHECK_EQ(glob("*.ledger", 0, NULL, &ledgers), 0);
    for (char **path = ledgers.gl_pathv; *path; path++) {
        const struct ledger *ledger = map_ledger(*path);
        check_ledger(ledger);
        unlink(ledger->path);
        unlink(*path);
    }
    globfree(&ledgers);
}

void check_ledgers(void)
{
    WITHOUT_SHIM(check_every_ledger, "");
}

void check_ledger_took_pipeline(const struct ledger *ledger)
{
    long long returned = ledger->returned * ledger->width * sizeof(float);
    long long reported = report_pipeline(ledger->path, "/ta", "written");
    if (reported < returned)
        FAIL("the pipeline took %lld of the %lld bytes of %s", reported, returned, ledger->path);
}
