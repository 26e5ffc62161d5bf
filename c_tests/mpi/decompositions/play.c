/* Plays a scenario's sessions on its file, and compares every result with the oracle's. A rank goes
 * on after a difference, so that the others are not left waiting. */
#include "scenario.h"

#include <mpi.h>
#include <netcdf_par.h>
#include <unistd.h>

struct turn {
    const struct scenario *s;
    const struct session *session;
    int ncid, rank;
    bool agrees;
};

static void differ(struct turn *turn, const struct action *action, const char *what)
{
    if (turn->agrees)
        fprintf(stderr, "seed %u, session %td, action %td, rank %d: %s\n", turn->s->seed,
                turn->session - turn->s->sessions, action - turn->session->actions, turn->rank,
                what);
    turn->agrees = false;
}

static void compare(struct turn *turn, const struct action *action, const char *actual,
                    const char *expected, const char *defined)
{
    const struct part *part = &action->parts[turn->rank];
    size_t size = size_of_atomic(part->type);
    for (size_t i = 0; i < part->span; i++) {
        uint64_t ours = 0, stocks = 0;
        memcpy(&ours, actual + i * size, size);
        memcpy(&stocks, expected + i * size, size);
        if (ours != stocks && (!defined || defined[i])) {
            differ(turn, action, text("value %zu is %#lx, not %#lx", i, ours, stocks));
            return;
        }
    }
}

static void transfer(struct turn *turn, const struct action *action)
{
    const struct part *part = &action->parts[turn->rank];
    struct answer answer = answer_to(turn->s, turn->session, action, turn->rank);
    size_t size = buffer_size(part);
    char *before = initial_buffer(&turn->s->vars[action->var], action, part);
    char *host = malloc(size + 1);
    CHECK(host);
    memcpy(host, before, size);
    bool device = part->on_device && on_device() && turn->session->player == OURS;
    void *buffer = device ? buffer_from(host, size) : host;

    int status = call(turn->ncid, action, part, buffer);
    if (device) {
        buffer_read(host, buffer, size);
        buffer_free(buffer);
    }
    if (status != answer.status)
        differ(turn, action, text("the status is %d, not %d", status, answer.status));
    compare(turn, action, host, action->verb == PUT ? before : answer.buffer, answer.defined);
    free(host);
    free(before);
}

static int open_file(const struct scenario *s, const struct session *session, MPI_Comm comm)
{
    int ncid, flag = session->player == OURS ? gds_flag() : 0;
    const char *path = file_of(s, ".nc");
    int mode = session->mode == CREATE ? NC_NETCDF4 : session->mode == WRITE ? NC_WRITE : 0;
    if (session->mode == CREATE) {
        OK(comm == MPI_COMM_NULL ? nc_create(path, mode, &ncid)
                                 : nc_create_par(path, mode | flag, comm, MPI_INFO_NULL, &ncid));
        define_variables(s, ncid, false);
        return ncid;
    }
    OK(comm == MPI_COMM_NULL ? nc_open(path, mode, &ncid)
                             : nc_open_par(path, mode | flag, comm, MPI_INFO_NULL, &ncid));
    /* libnetcdf reads a variable's metadata at its first use, which all ranks must make. */
    for (int varid = 0, attributes; varid < s->var_count; varid++)
        OK(nc_inq_var(ncid, varid, NULL, NULL, NULL, NULL, &attributes));
    return ncid;
}

static bool play_session(const struct scenario *s, const struct session *session, MPI_Comm comm)
{
    struct turn turn = {s, session, open_file(s, session, comm), 0, true};
    bool parallel = comm != MPI_COMM_NULL, collective = false;
    if (parallel)
        MPI_Comm_rank(comm, &turn.rank);
    EACH_ACTION(action, session) {
        if (parallel && !collective && action->verb != INDEPENDENT_GET) {
            for (int varid = 0; varid < s->var_count; varid++)
                OK(nc_var_par_access(turn.ncid, varid, NC_COLLECTIVE));
            collective = true;
        }
        if (action->verb == SYNC)
            OK(nc_sync(turn.ncid));
        else if (!action->parts[turn.rank].absent)
            transfer(&turn, action);
    }
    for (int d = 0; d < MAX_DIMS; d++) {
        size_t length;
        OK(nc_inq_dimlen(turn.ncid, d, &length));
        if (length != session->lengths[d])
            differ(&turn, session->actions + session->action_count,
                   text("d%d has the length %zu, not %zu", d, length, session->lengths[d]));
    }
    OK(nc_close(turn.ncid));
    return turn.agrees;
}

static bool play(const struct scenario *s, enum player player, MPI_Comm comm)
{
    bool agrees = true;
    load_answers(s);
    EACH_SESSION(session, s)
        if (session->player == player)
            agrees &= play_session(s, session, comm);
    return agrees;
}

bool play_alone(const struct scenario *s, enum player player)
{
    return play(s, player, MPI_COMM_NULL);
}

/* A barrier that leaves the cores to the ranks that still have work. */
static void wait_for_all(void)
{
    MPI_Request request;
    MPI_Ibarrier(MPI_COMM_WORLD, &request);
    for (int done = false; !done; usleep(1000))
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
}

bool play_on_ranks(const struct scenario *s, enum player player)
{
    int world_rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    if (player != OURS)
        return play(s, player, MPI_COMM_WORLD);

    int rank = 0;
    while (s->world_rank[rank] != world_rank)
        rank++;
    MPI_Comm comm;
    MPI_Comm_split(MPI_COMM_WORLD, rank < s->ranks ? 0 : MPI_UNDEFINED, rank, &comm);
    bool agrees = true;
    if (comm != MPI_COMM_NULL) {
        agrees = play(s, player, comm);
        MPI_Comm_free(&comm);
    }
    wait_for_all();
    return agrees;
}
