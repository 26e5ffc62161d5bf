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
