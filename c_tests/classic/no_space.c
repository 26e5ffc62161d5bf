/* A classic file that meets a full disk or `ulimit -f`: some call returns the error, and the file
 * has all that it would have under stock. */
#include "../safety/writer.h"
#include "model.h"
#include "twins.h"

#include <errno.h>
#include <glob.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>
#include <unistd.h>

enum { FRAMES = 3 };

/* Writes until the first error, and closes. The file is then renamed to SYNCED-WRITER-N.nc, after
 * the records whose sync has succeeded. Gives that error. */
static int write_with_fault(enum fault fault, int n, bool syncs)
{
    int ncid = model_create(own_file(), NC_CLOBBER), status = NC_NOERR;
    size_t synced = 0;
    arm_fault(fault, n);
    for (size_t record = 0; record < FRAMES && status == NC_NOERR; record++) {
        status = model_put_record(ncid, record);
        if (status == NC_NOERR && syncs && (status = nc_sync(ncid)) == NC_NOERR)
            synced = record + 1;
    }
    int of_close = nc_close(ncid);
    status = status ? status : of_close;
    CHECK_EQ(rename(own_file(), text("%zu-%d-%s", status ? synced : FRAMES, n, own_file())), 0);
    return status;
}

/* The same in a child process, since a fault cannot be taken back. */
static int error_with_fault(enum fault fault, int n, bool syncs)
{
    fflush(NULL);
    pid_t pid = fork();
    if (pid == 0)
        exit(write_with_fault(fault, n, syncs));
    return wait_for(pid);
}

static glob_t files_like(const char *pattern)
{
    glob_t files;
    CHECK_EQ(glob(pattern, 0, NULL, &files), 0);
    return files;
}

STEP(find_the_synced_records)
{
    for (char **path = files_like("*-ours.nc").gl_pathv; *path; path++) {
        int ncid = model_open(*path, NC_NOWRITE);
        printf("%s\n", *path);
        model_check_records(ncid, atoi(*path));
        OK(nc_close(ncid));
        unlink(*path);
    }
}

TEST(a_full_disk_at_any_write_is_an_error_and_spares_the_synced_records)
{
    const enum fault faults[] = {FULL_ONCE, FULL_SINCE};
    for (size_t i = 0; i < LENGTH(faults); i++) {
        int failures = 0;
        /* A write that fails once may be made again, and then nothing is lost. */
        for (int n = 1; n <= 10 * FRAMES; n++) {
            int error = error_with_fault(faults[i], n, true);
            CHECK(error == ENOSPC || error == NC_NOERR);
            failures += error == ENOSPC;
        }
        CHECK(failures >= 4 * FRAMES);
        WITHOUT_SHIM(find_the_synced_records, "");
    }
}

/* This replaces libc's, so that the disk can be seen to be nearly full before it is. */
static bool is_nearly_full;

int fstatvfs(int fd, struct statvfs *answer)
{
    struct statfs disk;
    if (fstatfs(fd, &disk) != 0)
        return -1;
    *answer = (struct statvfs){.f_bsize = disk.f_bsize, .f_frsize = disk.f_frsize};
    answer->f_bfree = answer->f_bavail = is_nearly_full ? 100 : disk.f_bavail;
    return 0;
}

STEP(find_values_or_fill_in_every_record)
{
    for (char **path = files_like("*-ours.nc").gl_pathv; *path; path++) {
        int ncid = model_open(*path, NC_NOWRITE);
        for (size_t field = 0; field < 2 * model_records(ncid); field++) {
            struct census census = model_census(ncid, TA + field % 2, field / 2);
            if (census.values + census.fill != WIDTH)
                FAIL("%s counts record %zu, which has holes", *path, field / 2);
        }
        OK(nc_close(ncid));
    }
}

/* As under stock, the put that finds no room for a record fails before that record counts. */
TEST(a_disk_that_fills_up_leaves_no_counted_record_with_holes)
{
    is_nearly_full = true;
    for (int n = 1; n <= 100; n += 7)
        CHECK_EQ(error_with_fault(FULL_SINCE, n, false), ENOSPC);
    WITHOUT_SHIM(find_values_or_fill_in_every_record, "");
}

/* The limits lie in each field of each record, and the last leaves room for all. */
enum { FIRST_LIMIT = 2 * FIELD_BYTES / SIZE_STEP + 20, LIMIT_STEP = 67, LIMITS = 4 * FRAMES + 1 };

STEP(write_under_each_limit)
{
    for (int i = 0; i < LIMITS; i++) {
        int error = error_with_fault(SIZE_LIMIT, FIRST_LIMIT + i * LIMIT_STEP, *arg);
        CHECK_EQ(error, i + 1 < LIMITS ? EFBIG : NC_NOERR);
    }
}

STEP(compare_what_is_left)
{
    for (int i = 0; i < LIMITS; i++) {
        int n = FIRST_LIMIT + i * LIMIT_STEP;
        const char *our_path = files_like(text("*-%d-ours.nc", n)).gl_pathv[0];
        const char *stock_path = files_like(text("*-%d-stock.nc", n)).gl_pathv[0];
        int ours = model_open(our_path, NC_NOWRITE), stock = model_open(stock_path, NC_NOWRITE);
        printf("%s has %zu records, and %s %zu\n", our_path, model_records(ours), stock_path,
               model_records(stock));
        CHECK(model_records(ours) >= model_records(stock));
        for (size_t record = 0; record < model_records(ours); record++) {
            for (int varid = TA; varid <= HUS; varid++) {
                struct census census = model_census(ours, varid, record);
                CHECK_EQ(census.values + census.fill, WIDTH);
                if (record < model_records(stock))
                    CHECK(census.values >= model_census(stock, varid, record).values);
            }
        }
        OK(nc_close(ours));
        OK(nc_close(stock));
        unlink(stock_path);
    }
}

static void meet_each_limit(const char *syncs)
{
    SAME_LOG(write_under_each_limit, syncs);
    CHECK(report_bytes("ours.nc", "/ta", "written", "host") > 0);
    WITHOUT_SHIM(compare_what_is_left, "");
    WITHOUT_SHIM(find_the_synced_records, "");
}

TEST(a_limit_on_the_size_leaves_what_stock_leaves)
{
    meet_each_limit("syncs");
}

TEST(so_it_does_if_the_program_never_syncs)
{
    meet_each_limit("");
}
