/* Puts and gets from several threads at once are safe, whether or not HDF5 is. */
#include "support.h"

#include <pthread.h>

enum { THREADS = 4, RECORDS = 48, WIDTH = 3000 };

static const struct layout layout = {WIDTH, .chunk_records = 3, .chunk_width = 1024, .deflate = 1};

struct task {
    struct series series;
    int first, step;
};

static void *put_and_get(void *argument)
{
    const struct task *task = argument;
    for (int record = task->first; record < RECORDS; record += task->step) {
        OK(series_put(task->series, record));
        CHECK(series_has(task->series, record));
        CHECK(series_has(task->series, task->first));
    }
    return NULL;
}

static void run_together(struct task tasks[THREADS])
{
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        CHECK_EQ(pthread_create(&threads[i], NULL, put_and_get, &tasks[i]), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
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
    struct task tasks[THREADS];
    for (int i = 0; i < THREADS; i++)
        tasks[i] = (struct task){series_create(text("%d.nc", i), GDS, layout), 0, 1};
    run_together(tasks);
    for (int i = 0; i < THREADS; i++)
        close_and_check(tasks[i].series.ncid, text("%d.nc", i));
}

TEST(each_thread_has_a_variable_of_one_file)
{
    int ncid;
    OK(nc_create("a.nc", GDS, &ncid));
    struct task tasks[THREADS];
    for (int i = 0; i < THREADS; i++)
        tasks[i] = (struct task){series_define(ncid, i ? text("v%d", i) : "ta", layout), 0, 1};
    run_together(tasks);
    close_and_check(ncid, "a.nc");
}

TEST(all_threads_write_into_the_same_chunks)
{
    struct series series = series_create("a.nc", GDS, layout);
    struct task tasks[THREADS];
    for (int i = 0; i < THREADS; i++)
        tasks[i] = (struct task){series, i, THREADS};
    run_together(tasks);
    close_and_check(series.ncid, "a.nc");
}
