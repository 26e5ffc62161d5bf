#include "writer.h"

#include <sys/mman.h>
#include <unistd.h>

enum { WIDTH = 1500, SYNC_EVERY = 2 };

const char *const layout_names[LAYOUTS] = {
    "uncompressed",
    "compressed",
    "compressed chunks that span records",
    "the same, appended after a reopen",
};
static const struct layout layouts[LAYOUTS] = {
    {WIDTH, .chunk_records = 1},
    {WIDTH, .chunk_width = WIDTH / 2, .deflate = 1},
    {WIDTH, .chunk_records = 5, .chunk_width = WIDTH / 2, .deflate = 1},
    {WIDTH, .chunk_records = 5, .deflate = 1},
};

static bool succeeded(struct run *run, int status)
{
    if (!run->error)
        run->error = status;
    return status == NC_NOERR;
}

/* Like a careless model, this carries on after an error. */
static void write_records(struct run *run, const char *path, int layout, enum fault fault, int n)
{
    struct series series = series_create(path, NC_NETCDF4 | gds_flag(), layouts[layout]);
    int record = 0;
    if (layout == LAYOUTS - 1) {
        for (; record < 3; record++)
            OK(series_put(series, record));
        OK(nc_close(series.ncid));
        run->synced = record;
        series = series_open(path, NC_WRITE | gds_flag());
    }
    arm_fault(fault, n);
    bool all_accepted = true;
    while (record < RECORDS) {
        all_accepted &= succeeded(run, series_put(series, record++));
        if (record % SYNC_EVERY == 0 && record < RECORDS)
            if (succeeded(run, nc_sync(series.ncid)) && all_accepted)
                run->synced = record;
    }
    run->completed = succeeded(run, nc_close(series.ncid));
    if (run->completed && all_accepted)
        run->synced = RECORDS;
}

struct run run_writer(int layout, enum fault fault, int n)
{
    const char *path = text("%d-%d.nc", layout, n);
    struct run *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(shared != MAP_FAILED);
    fflush(NULL);
    pid_t pid = fork();
    if (pid == 0) {
        CHECK(freopen(text("%d-%d.log", layout, n), "w", stderr));
        setenv("NCGDS_REPORT", text("%d-%d.jsonl", layout, n), 1);
        alarm(60);
        write_records(shared, path, layout, fault, n);
        if (shim_is_loaded() && !shared->error)
            CHECK_EQ(report_pipeline(path, "/ta", "written"), RECORDS * WIDTH * sizeof(float));
        exit(0);
    }
    shared->exit_status = wait_for(pid);
    struct run run = *shared;
    munmap(shared, sizeof *shared);

    FILE *promises = fopen("promises", "a");
    if (run.synced > 0)
        fprintf(promises, "%s %d\n", path, run.synced);
    fclose(promises);
    return run;
}

/* In a child, because a damaged file may crash stock. */
static bool keeps_promise(const char *path, int records)
{
    pid_t pid = fork();
    if (pid == 0) {
        struct series series = {.width = WIDTH};
        alarm(20);
        bool intact = nc_open(path, NC_NOWRITE, &series.ncid) == NC_NOERR;
        while (intact && records--)
            intact = series_has(series, records);
        _exit(!intact);
    }
    return wait_for(pid) == 0;
}

STEP(judge)
{
    FILE *promises = fopen("promises", "r");
    CHECK(promises);
    char path[32];
    int losses = 0;
    for (int records; fscanf(promises, "%31s %d", path, &records) == 2;) {
        if (!keeps_promise(path, records)) {
            fprintf(stderr, "%s lacks some of its %d synced records\n", path, records);
            losses++;
        }
    }
    fclose(promises);
    write_file("losses", &losses, sizeof losses);
}

int count_losses(void)
{
    WITHOUT_SHIM(judge, "");
    unlink("promises");
    int *saved = (int *)read_file("losses", NULL);
    int losses = *saved;
    free(saved);
    return losses;
}
