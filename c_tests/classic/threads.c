/* Threads that put and get on classic files with no lock of their own. A thread that makes more
 * than 1024 calls in a row has the file's lock biased towards it, until another takes that away. */
#include "../safety/crew.h"
#include "model.h"

#include <stdatomic.h>
#include <unistd.h>

enum { FRAMES = 3 * THREADS };
static int shared;

static void put_one_by_one(int ncid, int varid, size_t record, size_t first, size_t step)
{
    for (size_t x = first; x < WIDTH; x += step) {
        float value = model_value(varid, record, x), found;
        OK(nc_put_var1_float(ncid, varid, SIZES(record, x), &value));
        if (x % 64 == first) {
            OK(nc_get_vara_float(ncid, varid, SIZES(record, x), SIZES(1, 1), &found));
            CHECK(found == value);
        }
    }
}

static void put_own_records(int thread)
{
    for (size_t record = thread; record < FRAMES; record += THREADS) {
        OK(model_put_record(shared, record));
        if (record % 5 == 0)
            OK(nc_sync(shared));
        CHECK_VALUES(shared, TA, record);
    }
}

static void share_one_file(void (*work)(int thread), size_t records)
{
    kill_if_hung();
    shared = model_create("a.nc", NC_64BIT_OFFSET);
    run_crew(work);
    OK(nc_close(shared));
    CHECK(report_bytes("a.nc", "/hus", "written", "host") >= (long long)records * FIELD_BYTES);
    CHECK(stock_reads_model("a.nc", records));
}

TEST(threads_add_records_to_one_file)
{
    share_one_file(put_own_records, FRAMES);
}

TEST(threads_add_records_to_one_file_in_the_background)
{
    setenv("NCGDS_BACKGROUND", "*", 1);
    share_one_file(put_own_records, FRAMES);
}

static void put_every_fourth_value(int thread)
{
    put_one_by_one(shared, TA, 0, thread, THREADS);
    OK(model_put(shared, thread % 2 ? TIME : HUS, 0));
}

TEST(threads_put_single_values_into_the_same_blocks)
{
    share_one_file(put_every_fourth_value, 1);
}

static atomic_size_t calls_of_favourite;
static atomic_bool favourite_is_done;

/* Thread 0 never pauses. Each other one waits for it to have the bias again, and then butts in. */
static void keep_or_take_the_bias(int thread)
{
    if (thread == 0) {
        for (size_t record = 0; record < FRAMES; record++) {
            for (size_t x = 0; x < WIDTH; x++, calls_of_favourite++) {
                float value = model_value(TA, record, x);
                OK(nc_put_var1_float(shared, TA, SIZES(record, x), &value));
            }
        }
        favourite_is_done = true;
        return;
    }
    for (size_t record = thread - 1; record < FRAMES; record += THREADS - 1) {
        for (int call = 0; call < 3; call++) {
            size_t biased_at = calls_of_favourite + 5000;
            while (calls_of_favourite < biased_at && !favourite_is_done)
                usleep(50);
            OK(call == 2 ? nc_sync(shared) : model_put(shared, call ? HUS : TIME, record));
        }
    }
}

TEST(the_bias_is_taken_from_a_thread_in_the_middle_of_its_calls)
{
    share_one_file(keep_or_take_the_bias, FRAMES);
}

/* A later file gets an earlier one's id, and with it a lock that may favour another thread. */
static void write_own_files(int thread)
{
    for (int round = 0; round < 3; round++) {
        const char *path = text("%d.nc", thread);
        int ncid = model_create(path, thread % 2 ? NC_64BIT_DATA : NC_CLOBBER);
        OK(model_put_record(ncid, 1));
        OK(model_put(ncid, TIME, 0));
        put_one_by_one(ncid, TA, 0, 0, 1);
        OK(model_put(ncid, HUS, 0));
        OK(nc_close(ncid));
        ncid = model_open(path, NC_NOWRITE);
        model_check_records(ncid, 2);
        OK(nc_close(ncid));
    }
}

TEST(threads_write_files_of_their_own)
{
    kill_if_hung();
    run_crew(write_own_files);
    CHECK_EQ(report_bytes(NULL, "/hus", "written", "host"), THREADS * 3 * 2 * FIELD_BYTES);
    for (int thread = 0; thread < THREADS; thread++)
        CHECK(stock_reads_model(text("%d.nc", thread), 2));
}

/* Thread 0 gets values until thread 1 has closed the file. */
static void get_or_close(int thread)
{
    int status = NC_NOERR;
    for (float value; thread == 0 && status == NC_NOERR; calls_of_favourite++)
        status = nc_get_var1_float(shared, LAND, SIZES(calls_of_favourite % WIDTH), &value);
    if (thread == 0)
        RETURNS(status, NC_EBADID);
    while (thread == 1 && calls_of_favourite < 3000)
        usleep(50);
    if (thread == 1)
        OK(nc_close(shared));
}

TEST(a_file_is_closed_under_the_thread_that_has_its_bias)
{
    kill_if_hung();
    for (int round = 0; round < 20; round++) {
        calls_of_favourite = 0;
        shared = model_create("a.nc", NC_CLOBBER);
        run_crew(get_or_close);
    }
}
