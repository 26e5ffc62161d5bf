/* Threads write, sync, close and reopen files of their own, with those calls left to the background. */
#include "support.h"

#include <pthread.h>

#pragma weak ncgds_wait

enum { THREADS = 3, RECORDS = 12 };

static void *write_frames(void *path)
{
    struct layout layout = {.width = 20000, .chunk_records = 2, .deflate = 1};
    struct series series = series_create(path, GDS, layout);
    for (int record = 0; record < RECORDS; record++) {
        OK(series_put(series, record));
        OK(nc_sync(series.ncid));
        if (record % 3 == 1) {
            OK(nc_close(series.ncid));
            series = series_open(path, NC_WRITE | NC_HDF5GDS);
        }
        if (record % 5 == 0)
            OK(ncgds_wait());
    }
    OK(nc_close(series.ncid));
    return NULL;
}

TEST(each_file_is_whole)
{
    char *paths[THREADS] = {"a.nc", "b.nc", "c.nc"};
    pthread_t threads[THREADS];
    kill_if_hung();
    setenv("NCGDS_BACKGROUND", "*", 1);
    OK(nc_close(series_create("first.nc", GDS, (struct layout){.width = 1}).ncid));
    for (int i = 0; i < THREADS; i++)
        CHECK_EQ(pthread_create(&threads[i], NULL, write_frames, paths[i]), 0);
    for (int i = 0; i < THREADS; i++)
        CHECK_EQ(pthread_join(threads[i], NULL), 0);
    OK(ncgds_wait());
    for (int i = 0; i < THREADS; i++) {
        CHECK(stock_reads_series(paths[i], RECORDS));
        CHECK_EQ(report_pipeline(paths[i], "/ta", "written"), RECORDS * 20000 * sizeof(float));
    }
}
