/* NCGDS_BACKGROUND on a classic file. Calls return while the workers' writes are held back, and
 * whatever comes next sees every value. */
#include "../background/slow_disk.h"
#include "model.h"
#include "twins.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

static size_t size_on_disk(const char *path)
{
    struct stat file;
    CHECK_EQ(stat(path, &file), 0);
    return file.st_size;
}

/* Gives an open file, none of whose RECORDS records can be written yet. Stock never waits. */
static int put_held_records(const char *path)
{
    setenv("NCGDS_BACKGROUND", "ours.nc,a.nc", 1);
    int ncid = model_create(path, NC_64BIT_OFFSET);
    if (shim_is_loaded())
        OK(ncgds_wait());
    hold_writes();
    for (size_t record = 0; record < RECORDS; record++)
        OK(model_put_record(ncid, record));
    return ncid;
}

static void check_still_held(const char *path)
{
    if (shim_is_loaded())
        CHECK(size_on_disk(path) < 3 * FIELD_BYTES);
}

static void check_carried(const char *path)
{
    CHECK(report_pipeline(path, "/ta", "written") >= RECORDS * FIELD_BYTES);
}

STEP(sync_and_close_while_held)
{
    int ncid = put_held_records(own_file());
    OK(nc_sync(ncid));
    OK(model_put(ncid, LAND, 0));
    /* The rest of this record, and all of the one before it, is fill. */
    OK(model_put(ncid, HUS, RECORDS + 1));
    OK(nc_sync(ncid));
    OK(nc_close(ncid));
    check_still_held(own_file());
    release_writes();
}

TEST(a_sync_and_a_close_do_not_wait_for_the_disk)
{
    SAME_BYTES(sync_and_close_while_held, "");
    check_carried("ours.nc");
}

/* Later calls on the open file */

STEP(go_on_while_held)
{
    int ncid = put_held_records(own_file());
    OK(nc_sync(ncid));
    static float found[WIDTH];
    for (size_t x = 0; x < WIDTH; x += 4999) {
        OK(nc_get_var1_float(ncid, TA, SIZES(x % RECORDS, x), found));
        CHECK(found[0] == model_value(TA, x % RECORDS, x));
        OK(nc_put_var1_float(ncid, HUS, SIZES(1, x), &(float){-1}));
    }
    OK(nc_get_vars_float(ncid, HUS, SIZES(1, 0), SIZES(2, WIDTH / 2), STRIDES(1, 2), found));
    observe("%llx", checksum(found, sizeof found));
    OK(nc_put_vars_float(ncid, TA, SIZES(2, 1), SIZES(2, WIDTH / 3), STRIDES(2, 3), found));
    OK(nc_get_vara_float(ncid, TA, SIZES(4, 0), SIZES(1, WIDTH), found));
    observe("%llx", checksum(found, sizeof found));
    check_still_held(own_file());

    /* A get into device memory waits for the writes. */
    release_writes();
    CHECK_VALUES(ncid, TA, 3);
    OK(nc_close(ncid));
}

TEST(gets_and_puts_with_gaps_find_the_values_that_wait)
{
    SAME_BYTES(go_on_while_held, "");
    check_carried("ours.nc");
}

STEP(redefine_while_held)
{
    int ncid = put_held_records(own_file()), varid;
    release_writes();
    OK(nc_redef(ncid));
    OK(nc_def_var(ncid, "surface_pressure", NC_FLOAT, 2, (int[]){0, 1}, &varid));
    OK(nc_enddef(ncid));
    model_check_records(ncid, RECORDS);
    CHECK_FILL(ncid, varid, 2);
    OK(nc_close(ncid));
}

TEST(a_redefinition_moves_the_values_that_wait)
{
    SAME_BYTES(redefine_while_held, "");
    check_carried("ours.nc");
}

STEP(open_a_second_time)
{
    int first = put_held_records(own_file());
    OK(nc_sync(first));
    release_writes();
    int second = model_open(own_file(), atoi(arg));
    model_check_records(second, RECORDS);
    /* From now on a sync must reach the disk in its call, for the other open to see. */
    OK(model_put_record(first, RECORDS));
    OK(nc_sync(first));
    if (atoi(arg) == NC_WRITE) {
        OK(model_put(second, LAND, 0));
        OK(nc_sync(second));
        CHECK_VALUES(first, LAND, 0);
    } else {
        OK(nc_sync(second));
        model_check_records(second, RECORDS + 1);
    }
    OK(nc_close(second));
    OK(nc_close(first));
}

TEST(a_file_that_is_open_twice_is_one_file)
{
    SAME_BYTES(open_a_second_time, text("%d", NC_NOWRITE));
    SAME_BYTES(open_a_second_time, text("%d", NC_WRITE));
    check_carried("ours.nc");
}

/* After the close. Each action leaves the whole file in "a.nc", or in its "copy.nc". */

static void copy_the_bytes(void)
{
    size_t size;
    char *bytes = read_file("a.nc", &size);
    write_file("copy.nc", bytes, size);
    free(bytes);
}

static void by_waiting(void)
{
    OK(ncgds_wait());
    copy_the_bytes();
}

static void by_reopening(void)
{
    CHECK_EQ(symlink("a.nc", "link.nc"), 0);
    int ncid = model_open("link.nc", NC_NOWRITE);
    CHECK_EQ(model_records(ncid), RECORDS);
    model_check_records(ncid, RECORDS);
    OK(nc_close(ncid));
}

/* The old file's writes would land in the new one, whose records lie elsewhere. */
static void by_creating_again(void)
{
    int ncid = model_create("a.nc", NC_64BIT_DATA);
    for (size_t record = 0; record < RECORDS; record++)
        OK(model_put_record(ncid, record));
    OK(nc_close(ncid));
}

static void by_system(void)
{
    CHECK(system("cp a.nc copy.nc") >= 0);
}

static void by_fork(void)
{
    pid_t child = fork();
    if (child == 0) {
        copy_the_bytes();
        _exit(0);
    }
    wait_for(child);
}

static void by_exec(void)
{
    execlp("cp", "cp", "a.nc", "copy.nc", (char *)NULL);
}

static void by_exit(void)
{
    exit(0);
}

static void by_immediate_exit(void)
{
    _exit(0);
}

static const struct action {
    void (*act)(void);
    bool makes_copy, returns_the_error;
} actions[] = {
    {by_waiting, true, true},  {by_reopening, false, true}, {by_creating_again, false, true},
    {by_system, true, false},  {by_fork, true, false},      {by_exec, true, false},
    {by_exit, false, false},   {by_immediate_exit, false, false},
};

/* `arg` is the index of an action, and then "full" or not. */
STEP(close_and_act)
{
    OK(nc_close(put_held_records("a.nc")));
    check_still_held("a.nc");
    unsetenv("LD_PRELOAD");
    (strstr(arg, "full") ? fail_writes : release_writes)();
    actions[atoi(arg)].act();
}

TEST(whatever_follows_a_close_gets_the_whole_file)
{
    for (size_t i = 0; i < LENGTH(actions); i++) {
        printf("action %zu\n", i);
        CHECK(mkdir(text("%zu", i), 0755) == 0 && chdir(text("%zu", i)) == 0);
        WITH_SHIM(close_and_act, text("%zu", i));
        CHECK(stock_reads_model(actions[i].makes_copy ? "copy.nc" : "a.nc", RECORDS));
        check_carried("a.nc");
        CHECK_EQ(chdir(".."), 0);
    }
}

/* Late errors */

static void check_says_disk_is_full(const char *said)
{
    if (!strstr(said, "a.nc") || !strstr(said, "No space left"))
        FAIL("stderr has: %s", said);
}

TEST(an_error_that_no_call_has_returned_fails_the_job)
{
    for (size_t i = 0; i < LENGTH(actions); i++) {
        if (actions[i].returns_the_error)
            continue;
        printf("action %zu\n", i);
        capture_stderr();
        int status = run_step(SHIM, "close_and_act", text("%zu full", i));
        check_says_disk_is_full(captured_stderr());
        CHECK_EQ(status, 1);
    }
}

/* Fails the held writes, and returns once ncgds has said so. The disk then has room again. */
static void meet_a_full_disk(void)
{
    capture_stderr();
    fail_writes();
    /* A fork waits for the workers, and returns no error. */
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    CHECK_EQ(wait_for(child), 0);
    check_says_disk_is_full(captured_stderr());
    hold_writes();
    release_writes();
}

/* `arg` names the call that is to return the error. The step must then exit with 0. */
STEP(fail_while_open)
{
    int ncid = put_held_records("a.nc");
    OK(nc_sync(ncid));
    meet_a_full_disk();
    float value = 0;
    if (strcmp(arg, "large put") == 0)
        RETURNS(model_put(ncid, TA, 0), ENOSPC);
    else if (strcmp(arg, "small put") == 0)
        RETURNS(nc_put_var1_float(ncid, LAND, SIZES(0), &value), ENOSPC);
    else if (strcmp(arg, "small get") == 0)
        RETURNS(nc_get_var1_float(ncid, TA, SIZES(0, 0), &value), ENOSPC);
    else if (strcmp(arg, "sync") == 0)
        RETURNS(nc_sync(ncid), ENOSPC);
    else if (strcmp(arg, "wait") == 0)
        RETURNS(ncgds_wait(), ENOSPC);
    /* The values are lost, so the close cannot succeed either. */
    RETURNS(nc_close(ncid), ENOSPC);
    OK(ncgds_wait());
}

TEST(the_next_call_on_the_open_file_returns_the_error)
{
    const char *calls[] = {"large put", "small put", "small get", "sync", "wait", "close"};
    for (size_t i = 0; i < LENGTH(calls); i++) {
        printf("%s\n", calls[i]);
        WITH_SHIM(fail_while_open, calls[i]);
        CHECK(stock_reads_model("a.nc", 0));
    }
}

STEP(fail_after_the_close)
{
    int other = model_create("other.nc", NC_CLOBBER), ncid;
    OK(nc_close(put_held_records("a.nc")));
    meet_a_full_disk();
    if (strcmp(arg, "create") == 0) {
        RETURNS(nc_create("next.nc", NC_CLOBBER, &ncid), ENOSPC);
        CHECK(access("next.nc", F_OK) != 0);
    } else {
        RETURNS(strcmp(arg, "close") == 0 ? nc_close(other) : ncgds_wait(), ENOSPC);
    }
    OK(nc_close(model_create("later.nc", NC_CLOBBER)));
    OK(ncgds_wait());
}

TEST(after_the_close_the_next_create_or_close_or_wait_returns_it_once)
{
    WITH_SHIM(fail_after_the_close, "create");
    WITH_SHIM(fail_after_the_close, "close");
    WITH_SHIM(fail_after_the_close, "wait");
}
