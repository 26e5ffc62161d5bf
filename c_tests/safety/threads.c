/* Puts and gets from several threads at once are safe, whether or not HDF5 is. */
#include "crew.h"
#include "support.h"

enum { RECORDS = 48, WIDTH = 3000 };

static const struct layout layout = {WIDTH, .chunk_records = 3, .chunk_width = 1024, .deflate = 1};

static struct task {
    struct series series;
    int first, step;
} tasks[THREADS];

static void put_and_get(int thread)
{
    const struct task *task = &tasks[thread];
    for (int record = task->first; record < RECORDS; record += task->step) {
        OK(series_put(task->series, record));
        CHECK(series_has(task->series, record));
        CHECK(series_has(task->series, task->first));
    }
}

static void close_and_check(int ncid, const char *path)
{
    OK(nc_close(ncid));
    CHECK(stock_reads_series(path, RECORDS));
    CHECK_EQ(report_pipeline(path, "/ta", "written"), RECORDS * WIDTH * sizeof(float));
}

TEST(each_thread_has_a_file_and_all_share_a_small_budget)
{
    setenv("NCGDS_MEMORY", "64K", 1);
    for (int i = 0; i < THREADS; i++)
        tasks[i] = (struct task){series_create(text("%d.nc", i), GDS, layout), 0, 1};
    run_crew(put_and_get);
    for (int i = 0; i < THREADS; i++)
        close_and_check(tasks[i].series.ncid, text("%d.nc", i));
}

TEST(each_thread_has_a_variable_of_one_file)
{
    int ncid;
    OK(nc_create("a.nc", GDS, &ncid));
    for (int i = 0; i < THREADS; i++)
        tasks[i] = (struct task){series_define(ncid, i ? text("v%d", i) : "ta", layout), 0, 1};
    run_crew(put_and_get);
    close_and_check(ncid, "a.nc");
}

TEST(all_threads_write_into_the_same_chunks)
{
    struct series series = series_create("a.nc", GDS, layout);
    for (int i = 0; i < THREADS; i++)
        tasks[i] = (struct task){series, i, THREADS};
    run_crew(put_and_get);
    close_and_check(series.ncid, "a.nc");
}

/* A get of many chunks puts workers to reading, and those can come upon a write that still waits
 * for a worker itself. The variables' chunks alternate in the file, so that they do. */
enum { LONG_RECORDS = 64, LONG_WIDTH = 16384, ROUNDS = 150 };

static void get_or_put_all_records(int thread)
{
    const struct series series = tasks[thread].series;
    const size_t size = LONG_RECORDS * LONG_WIDTH * sizeof(float);
    float *values = malloc(size);
    for (int round = 0; round < ROUNDS; round++)
        OK(thread == 0 && round > 0 ? nc_put_var_float(series.ncid, series.varid, values)
                                    : nc_get_var_float(series.ncid, series.varid, values));
    CHECK(values[LONG_WIDTH + 1] == series_value(1, 1));
    free(values);
}

TEST(readers_leave_a_worker_for_the_writes_that_they_wait_for)
{
    int ncid;
    kill_if_hung();
    setenv("NCGDS_MEMORY", "4M", 1);
    setenv("NCGDS_THREADS", "2", 1);
    OK(nc_create("a.nc", GDS, &ncid));
    for (int i = 0; i < THREADS; i++) {
        tasks[i].series =
            series_define(ncid, i ? text("v%d", i) : "ta", (struct layout){.width = LONG_WIDTH});
        OK(nc_def_var_fletcher32(ncid, tasks[i].series.varid, 1));
    }
    for (int n = 0; n < LONG_RECORDS * THREADS; n++)
        OK(series_put(tasks[n % THREADS].series, n / THREADS));
    run_crew(get_or_put_all_records);
    OK(nc_close(ncid));
    CHECK(stock_reads_series("a.nc", LONG_RECORDS));
    CHECK_EQ(report_bytes("a.nc", NULL, "read", "stock"), 0);
}
