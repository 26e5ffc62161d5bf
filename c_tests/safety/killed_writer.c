/* SIGKILL inside a flush can cost HDF5 records that were synced before. Killed at each write in
 * turn, we lose them no more often than stock; killed between calls after a sync, never. */
#include "writer.h"

#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

struct tally {
    int kills[LAYOUTS], losses[LAYOUTS];
};

STEP(kill_at_every_write)
{
    CHECK(mkdir(arg, 0755) == 0 && chdir(arg) == 0);
    struct tally tally = {0};
    for (int layout = 0; layout < LAYOUTS; layout++) {
        struct run run;
        while ((run = run_writer(layout, KILL, tally.kills[layout] + 1)).exit_status != 0) {
            CHECK_EQ(run.exit_status, 128 + SIGKILL);
            tally.kills[layout]++;
        }
        CHECK_EQ(run.synced, RECORDS);
        CHECK(tally.kills[layout] >= 5);
        tally.losses[layout] = count_losses();
    }
    write_file("tally", &tally, sizeof tally);
}

TEST(we_lose_synced_records_no_more_often_than_stock)
{
    WITHOUT_SHIM(kill_at_every_write, "stock");
    WITH_SHIM(kill_at_every_write, "ours");
    struct tally *stock = (struct tally *)read_file("stock/tally", NULL);
    struct tally *ours = (struct tally *)read_file("ours/tally", NULL);
    for (int i = 0; i < LAYOUTS; i++)
        printf("%s: ncgds lost records in %d of %d runs, stock in %d of %d\n", layout_names[i],
               ours->losses[i], ours->kills[i], stock->losses[i], stock->kills[i]);
    for (int i = 0; i < LAYOUTS; i++)
        CHECK(ours->losses[i] <= stock->losses[i]);
    free(stock);
    free(ours);
}

/* Three records are synced, in a chunk of eight; `arg` more are put. */
STEP(die_after_a_sync)
{
    struct layout layout = {50000, .chunk_records = 8, .deflate = 1};
    struct series series = series_create("a.nc", GDS, layout);
    for (int record = 0; record < 3 + atoi(arg); record++) {
        OK(series_put(series, record));
        if (record == 2)
            OK(nc_sync(series.ncid));
    }
    raise(SIGKILL);
}

TEST(a_kill_after_a_sync_keeps_the_synced_records)
{
    CHECK_EQ(run_step(SHIM, "die_after_a_sync", "0"), 128 + SIGKILL);
    CHECK(stock_reads_series("a.nc", 3));
}

TEST(a_synced_chunk_is_not_rewritten_until_it_is_complete)
{
    CHECK_EQ(run_step(SHIM, "die_after_a_sync", "4"), 128 + SIGKILL);
    CHECK(stock_reads_series("a.nc", 3));
}
