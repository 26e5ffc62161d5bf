/* Overwriting more synced data than the budget holds makes us flush the file on our own. Killed at
 * any write, such a flush leaves no entry of the chunk index ahead of its chunk. */
#include "ledger.h"
#include "writer.h"

#include <signal.h>
#include <unistd.h>

enum { WIDTH = 1 << 16, ROUND = 12, MAX_RUNS = 1000 };

static void overwrite(struct ledger *ledger, int deflate, int fatal_write)
{
    setenv("NCGDS_MEMORY", "1M", 1);
    ledger_create(ledger, GDS, (struct layout){WIDTH, .deflate = deflate});
    while (ledger->returned < ROUND)
        ledger_put(ledger);
    ledger_sync(ledger);
    arm_fault(KILL, fatal_write);
    /* This adds two records, and then overwrites them all. */
    while (ledger->returned < 2 * ledger->records)
        ledger_put(ledger);
    OK(nc_close(ledger->ncid));
}

static void kill_at_every_write(int deflate)
{
    for (int n = 1, status = -1; status != 0; n++) {
        CHECK(n < MAX_RUNS);
        struct ledger *ledger = ledger_new(text("killed-at-%d.nc", n), WIDTH, ROUND + 2);
        pid_t pid = fork();
        if (pid == 0) {
            overwrite(ledger, deflate, n);
            exit(0);
        }
        status = wait_for(pid);
        CHECK(status == 128 + SIGKILL || (status == 0 && n > 1));
        ledger->promised = status == 0 ? ledger->returned : ledger->synced;
        if (status == 0)
            check_ledger_took_pipeline(ledger);
        if (status == 0 || n % 10 == 0)
            check_ledgers();
    }
}

TEST(a_kill_while_compressed_chunks_are_overwritten_leaves_old_or_new_values)
{
    kill_at_every_write(1);
}

TEST(a_kill_while_unfiltered_chunks_are_overwritten_leaves_old_or_new_values)
{
    kill_at_every_write(0);
}
