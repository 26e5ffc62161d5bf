/* A call on a classic file takes that file's lock and no other, also when it is counted for the
 * report or staged from a GPU. This program replaces libc's pread, to hold a get inside it. */
#include "support.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { VALUES = 1 << 16, BYTES = VALUES * sizeof(float) };

static _Thread_local bool hold_next_read;
static sem_t is_held, may_go_on;

ssize_t pread64(int fd, void *bytes, size_t size, off64_t offset)
{
    if (hold_next_read) {
        hold_next_read = false;
        sem_post(&is_held);
        sem_wait(&may_go_on);
    }
    return syscall(SYS_pread64, fd, bytes, size, offset);
}

static int create_classic(const char *path)
{
    int ncid, dimid, varid;
    setenv("NCGDS_VFD", "gds", 1);
    OK(nc_create(path, NC_CLOBBER, &ncid));
    OK(nc_def_dim(ncid, "x", VALUES, &dimid));
    OK(nc_def_var(ncid, "v", NC_FLOAT, 1, &dimid, &varid));
    OK(nc_enddef(ncid));
    return ncid;
}

static void *get(void *ncid)
{
    float *buffer = buffer_new(BYTES);
    OK(nc_get_var_float(*(int *)ncid, 0, buffer));
    buffer_free(buffer);
    return NULL;
}

static void *get_slowly(void *ncid)
{
    float *buffer = buffer_new(BYTES);
    /* The first use of a GPU reads files of its own. */
    OK(nc_get_var_float(*(int *)ncid, 0, buffer));
    hold_next_read = true;
    OK(nc_get_var_float(*(int *)ncid, 0, buffer));
    buffer_free(buffer);
    return NULL;
}

TEST(other_files_go_on_while_a_get_waits_for_the_disk)
{
    kill_if_hung();
    /* So the get's own thread makes its reads, and makes them through the C library. */
    setenv("NCGDS_THREADS", "1", 1);
    setenv("NCGDS_CUFILE", "off", 1);
    int slow = create_classic("slow.nc"), other = create_classic("other.nc");
    struct series series = series_create("hdf5.nc", GDS, (struct layout){.width = 100});
    pthread_t held, newcomer;
    CHECK(sem_init(&is_held, 0, 0) == 0 && sem_init(&may_go_on, 0, 0) == 0);
    CHECK_EQ(pthread_create(&held, NULL, get_slowly, &slow), 0);
    CHECK_EQ(sem_wait(&is_held), 0);

    CHECK_EQ(pthread_create(&newcomer, NULL, get, &other), 0);
    CHECK_EQ(pthread_join(newcomer, NULL), 0);
    OK(series_put(series, 0));
    OK(nc_close(series.ncid));
    OK(nc_close(other));

    sem_post(&may_go_on);
    CHECK_EQ(pthread_join(held, NULL), 0);
    OK(nc_close(slow));
    const char *route = on_device() ? "staged" : "host";
    CHECK_EQ(report_bytes("slow.nc", "/v", "read", route), 2 * BYTES);
    CHECK_EQ(report_bytes("other.nc", "/v", "read", route), BYTES);
}

static atomic_int defined, puts_made;
static atomic_bool is_done;

/* The first put of each variable makes us ask libnetcdf about it. */
static void *put_to_the_latest_variable(void *ncid)
{
    float *buffer = buffer_new(sizeof(float));
    for (; !is_done; puts_made++)
        RETURNS(nc_put_var1_float(*(int *)ncid, defined, SIZES(0), buffer), NC_EINDEFINE);
    buffer_free(buffer);
    return NULL;
}

TEST(puts_and_definitions_on_one_file_take_turns)
{
    for (int round = 0; round < 10; round++) {
        int ncid = create_classic("a.nc"), dimid, varid;
        pthread_t putter;
        OK(nc_redef(ncid));
        defined = is_done = puts_made = 0;
        CHECK_EQ(pthread_create(&putter, NULL, put_to_the_latest_variable, &ncid), 0);
        while (puts_made == 0)
            sched_yield();
        for (int i = 0; i < 1000; i++) {
            OK(nc_def_dim(ncid, text("d%d", i), 2, &dimid));
            OK(nc_def_var(ncid, text("v%d", i), NC_FLOAT, 1, &dimid, &varid));
            defined = varid;
            OK(nc_rename_var(ncid, varid, text("a_longer_name_for_v%d", i)));
        }
        is_done = true;
        CHECK_EQ(pthread_join(putter, NULL), 0);
        OK(nc_abort(ncid));
    }
}
