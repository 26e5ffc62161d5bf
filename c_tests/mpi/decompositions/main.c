/* decompositions TURN SEEDS: one player's turn at each seed's file. The script `play` runs them.
 *
 * A seed N has the files N.nc, N-stock.nc, N.answers and N.txt, which describes it. A file
 * N.failed.TURN.RANK stays if that rank found a difference, or did not finish the seed. */
#include "scenario.h"

#include <mpi.h>
#include <unistd.h>

enum { SECONDS_PER_SEED = 120 };

static const char *const turns[PLAYERS] = {"first", "ours", "serial", "parallel", "last"};

static bool take_turn(const struct scenario *s, enum player player)
{
    if (player == OURS || player == STOCK_PARALLEL)
        return play_on_ranks(s, player);
    if (player == STOCK_FIRST) {
        FILE *out = fopen(file_of(s, ".txt"), "w");
        CHECK(out);
        describe(s, out);
        fclose(out);
        record_answers(s);
    }
    if (!play_alone(s, player))
        return false;
    return player != STOCK_LAST ||
           ((!s->is_fully_defined || same_files(file_of(s, "-stock.nc"), file_of(s, ".nc"))) &&
            took_our_routes(s));
}

int main(int argc, char **argv)
{
    CHECK_EQ(argc, 3);
    enum player player = 0;
    while (strcmp(turns[player], argv[1]) != 0)
        CHECK(++player < PLAYERS);
    CHECK(player == OURS || !shim_is_loaded());
    bool parallel = player == OURS || player == STOCK_PARALLEL;
    int rank = 0, ranks;
    if (parallel) {
        MPI_Init(&argc, &argv);
        MPI_Comm_rank(MPI_COMM_WORLD, &rank);
        MPI_Comm_size(MPI_COMM_WORLD, &ranks);
        CHECK_EQ(ranks, player == OURS ? MAX_RANKS : STOCK_RANKS);
        limit_memory(rank);
    }

    struct seeds seeds = parse_seeds(argv[2]);
    for (unsigned seed = seeds.first; seed <= seeds.last; seed++) {
        alarm(SECONDS_PER_SEED);
        const struct scenario *s = draw_scenario(seed);
        const char *mark = file_of(s, text(".failed.%s.%d", turns[player], rank));
        write_file(mark, "", 0);
        if (take_turn(s, player))
            CHECK_EQ(unlink(mark), 0);
    }
    if (parallel)
        MPI_Finalize();
    return 0;
}
