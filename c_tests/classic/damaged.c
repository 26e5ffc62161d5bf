/* A classic file that is cut short, or whose header has wrong bytes. Each call gives stock's result
 * or an error, nothing crashes that stock survives, and memory stays bounded.
 * NCGDS_TEST_SEEDS=FIRST[-LAST] chooses the seeds, each of which is one damaged file. */
#include "../random/random.h"
#include "twins.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <unistd.h>

#define QUICK_SEEDS "1-150"
enum { ROWS = 40, COLUMNS = 251, FRAMES = 3, VARIABLES = 5, MOST_RANK = 3 };
enum { MOST_VALUES = FRAMES * ROWS * COLUMNS, CALLS = 1 + 3 * VARIABLES };
/* Stock itself allocates whatever a count in the header asks for. */
#define ADDRESS_SPACE_TO_SPARE ((size_t)200 << 20)
#define PADDED_BYTES ((off_t)1 << 43)
#define MOST_MEMORY_OVER_STOCK ((size_t)24 << 20)

static const int formats[] = {NC_CLOBBER, NC_64BIT_OFFSET, NC_64BIT_DATA};
static double values[MOST_VALUES];

STEP(write_the_originals)
{
    for (size_t i = 0; i < MOST_VALUES; i++)
        values[i] = i % 127;
    for (size_t i = 0; i < LENGTH(formats); i++) {
        int ncid, dims[3], varid;
        OK(nc_create(text("%zu.nc", i), formats[i], &ncid));
        OK(nc_def_dim(ncid, "t", NC_UNLIMITED, &dims[0]));
        OK(nc_def_dim(ncid, "y", ROWS, &dims[1]));
        OK(nc_def_dim(ncid, "x", COLUMNS, &dims[2]));
        OK(nc_def_var(ncid, "a", NC_DOUBLE, 2, dims + 1, &varid));
        OK(nc_def_var(ncid, "b", NC_SHORT, 2, dims + 1, &varid));
        OK(nc_def_var(ncid, "c", NC_BYTE, 3, dims, &varid));
        OK(nc_def_var(ncid, "d", NC_INT, 1, dims, &varid));
        OK(nc_def_var(ncid, "e", NC_FLOAT, 3, dims, &varid));
        OK(nc_put_att_float(ncid, varid, "_FillValue", NC_FLOAT, 1, &(float){-1}));
        OK(nc_enddef(ncid));
        OK(nc_put_vara_double(ncid, varid, SIZES(0, 0, 0), SIZES(FRAMES, ROWS, COLUMNS), values));
        while (varid-- > 0)
            OK(nc_put_var_double(ncid, varid, values));
        OK(nc_close(ncid));
    }
}

static void write_damaged_copy(unsigned seed)
{
    seed_random(seed);
    size_t size, format = seed % LENGTH(formats);
    unsigned char *bytes = (unsigned char *)read_file(text("%zu.nc", format), &size);
    /* The first variable starts with the values 0 and 1. */
    size_t header = (unsigned char *)memmem(bytes, size, "\0\0\0\0\0\0\0\0\x3f\xf0", 10) - bytes;
    if (percent(20)) {
        size = percent(25) ? below(header) : between(header, size);
    } else {
        /* Most bytes are the high ones of a small number, where any change is soon refused. */
        for (size_t changes = between(1, 2); changes > 0; changes--) {
            bool is_record_count = percent(15), is_low_byte = percent(50);
            size_t at = between(4, is_record_count ? 11 : header - 1) | (is_low_byte ? 3 : 0);
            int old = bytes[at];
            bytes[at] = ONE_OF(int, 0, 1, 2, 0x7f, 0x80, 0xff, old + 1, old + 4, below(256));
        }
    }
    write_file(own_file(), bytes, size);
    free(bytes);
}

/* What one process has made of one file. */
struct reading {
    int exit_status;
    size_t growth;
    struct result {
        int status;
        unsigned long long checksum;
    } results[CALLS];
    /* Past the end of a file, stock gives zeros, or else whatever its buffer had before. So it also
     * reads the file with zeros added. */
    struct result when_padded[CALLS];
};

/* Gets the start of a variable, or every second value there, or its very end. */
static struct result get(int ncid, int varid, int way)
{
    const size_t most[MOST_RANK] = {FRAMES, ROWS, COLUMNS};
    size_t start[MOST_RANK], count[MOST_RANK];
    ptrdiff_t stride[MOST_RANK];
    int rank, dims[MOST_RANK], status = nc_inq_varndims(ncid, varid, &rank);
    if (status != NC_NOERR || rank > MOST_RANK)
        return (struct result){status, 0};
    OK(nc_inq_vardimid(ncid, varid, dims));
    for (int i = 0; i < rank; i++) {
        size_t length, limit = most[MOST_RANK - rank + i];
        OK(nc_inq_dimlen(ncid, dims[i], &length));
        stride[i] = way == 1 ? 2 : 1;
        count[i] = ((length < limit ? length : limit) + stride[i] - 1) / stride[i];
        start[i] = way == 2 ? length - count[i] : 0;
    }
    memset(values, 0, sizeof values);
    status = nc_get_vars_double(ncid, varid, start, count, stride, values);
    return (struct result){status, checksum(values, sizeof values)};
}

static void make_calls(struct result *result)
{
    int ncid;
    if ((result++->status = nc_open(own_file(), NC_NOWRITE, &ncid)) != NC_NOERR)
        return;
    for (int call = 0; call < 3 * VARIABLES; call++)
        *result++ = get(ncid, call / 3, call % 3);
    OK(nc_close(ncid));
}

static _Noreturn void read_everything(struct reading *reading)
{
    size_t limit = process_bytes("VmSize") + ADDRESS_SPACE_TO_SPARE;
    size_t before = process_bytes("VmRSS");
    CHECK_EQ(setrlimit(RLIMIT_AS, &(struct rlimit){limit, limit}), 0);
    CHECK_EQ(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}), 0);
    CHECK_EQ(setrlimit(RLIMIT_CPU, &(struct rlimit){5, 5}), 0);
    /* Stock's failed assertions are no news. */
    if (!shim_is_loaded())
        dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);
    make_calls(reading->results);
    reading->growth = process_bytes("VmHWM") - before;
    if (!shim_is_loaded() && reading->results[0].status == NC_NOERR) {
        CHECK_EQ(truncate(own_file(), PADDED_BYTES), 0);
        make_calls(reading->when_padded);
    }
    _exit(0);
}

STEP(read_each_damaged_copy)
{
    struct seeds seeds = chosen_seeds(QUICK_SEEDS);
    size_t size = (seeds.last - seeds.first + 1) * sizeof(struct reading);
    struct reading *all =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(all != MAP_FAILED);
    OK(nc_initialize());
    for (unsigned seed = seeds.first; seed <= seeds.last; seed++) {
        write_damaged_copy(seed);
        pid_t pid = fork();
        if (pid == 0)
            read_everything(&all[seed - seeds.first]);
        all[seed - seeds.first].exit_status = wait_for(pid);
    }
    write_file(text("%s.readings", own_file()), all, size);
}

static bool is_same(struct result a, struct result b)
{
    return a.status == b.status && a.checksum == b.checksum;
}

/* NULL if ours is as good as stock's. */
static const char *objection(const struct reading *ours, const struct reading *stock)
{
    if (stock->exit_status != 0)
        return NULL;
    if (ours->exit_status != 0)
        return text("the process ended with %d", ours->exit_status);
    if (ours->growth > stock->growth + MOST_MEMORY_OVER_STOCK)
        return text("it took %zu bytes of memory, and stock %zu", ours->growth, stock->growth);
    for (int call = 0; call < CALLS; call++) {
        struct result our = ours->results[call], their = stock->results[call];
        if (call == 0 && our.status == NC_NOERR && their.status != NC_NOERR)
            return "the open has succeeded, where stock's fails";
        if (call == 0 && our.status != NC_NOERR)
            break;
        bool is_stocks = is_same(our, their) || is_same(our, stock->when_padded[call]);
        if (our.status == NC_NOERR && !is_stocks)
            return text("call %d has another result; stock's status is %d", call, their.status);
    }
    return NULL;
}

TEST(each_call_gives_stocks_result_or_an_error)
{
    WITHOUT_SHIM(write_the_originals, "");
    SAME_LOG(read_each_damaged_copy, "");
    const struct reading *ours = (void *)read_file("ours.nc.readings", NULL);
    const struct reading *stock = (void *)read_file("stock.nc.readings", NULL);
    struct seeds seeds = chosen_seeds(QUICK_SEEDS);
    unsigned failures = 0, opened = 0;
    for (unsigned i = 0; i <= seeds.last - seeds.first; i++) {
        const char *why = objection(&ours[i], &stock[i]);
        if (why)
            printf("NCGDS_TEST_SEEDS=%u: %s\n", seeds.first + i, why);
        failures += why != NULL;
        opened += ours[i].exit_status == 0 && ours[i].results[0].status == NC_NOERR;
    }
    printf("%u files could be opened\n", opened);
    CHECK_EQ(failures, 0);
    if (!getenv("NCGDS_TEST_SEEDS"))
        CHECK(report_bytes("ours.nc", NULL, "read", "host") > (long long)(opened * sizeof values));
}
