/* Which route each byte must take, by the report, given the memory that its rank may use. */
#include "scenario.h"

/* With the small ones, a call takes several rounds. */
static const struct limits {
    const char *host, *device;
} limits[MAX_RANKS] = {[1] = {"4K", NULL}, [3] = {"64K", "64K"}, [4] = {NULL, "256K"}};

void limit_memory(int world_rank)
{
    if (limits[world_rank].host)
        setenv("NCGDS_MEMORY", limits[world_rank].host, 1);
    if (limits[world_rank].device)
        setenv("NCGDS_DEVICE_MEMORY", limits[world_rank].device, 1);
}

struct bytes {
    long long host, device;
    long long own_chunks; /* those of `device` that are whole deflated chunks of one rank */
};

static bool is_whole_chunks(const struct scenario *s, const struct var *var,
                            const struct slab *slab)
{
    for (int d = 0; d < var->ndims; d++) {
        const struct dim *dim = &s->dims[var->dims[d]];
        size_t end = slab->start[d] + slab->count[d];
        if (!var->chunk[d] || slab->stride[d] != 1 || slab->start[d] % var->chunk[d] ||
            (end % var->chunk[d] && (dim->unlimited || end != dim->limit)))
            return false;
    }
    return true;
}

static void add_action(struct bytes *bytes, const struct scenario *s, const struct action *action)
{
    const struct var *var = &s->vars[action->var];
    for (int rank = 0; rank < s->ranks; rank++) {
        const struct part *part = &action->parts[rank];
        long long size = value_count(var, &part->slab) * size_of_atomic(part->type);
        bool device = part->on_device && on_device();
        *(device ? &bytes->device : &bytes->host) += size;
        /* A small limit may leave the GPU no room to compress. */
        const struct limits *limit = &limits[s->world_rank[rank]];
        if (device && action->verb == PUT && var->codec == DEFLATE && !action->overlapping &&
            !limit->device && is_whole_chunks(s, var, &part->slab))
            bytes->own_chunks += size;
    }
}

static bool took_its_routes(const struct scenario *s, const struct var *var, bool put)
{
    struct bytes due = {0};
    EACH_SESSION(session, s)
        EACH_ACTION(action, session)
            if (session->player == OURS && &s->vars[action->var] == var && action->verb != SYNC &&
                (action->verb == PUT) == put)
                add_action(&due, s, action);

    const char *path = file_of(s, ".nc"), *name = text("/%s", name_of(s, var));
    const char *direction = put ? "written" : "read";
    long long cufile = report_bytes(path, name, direction, "cufile");
    long long staged = report_bytes(path, name, direction, "staged");
    long long host = report_bytes(path, name, direction, "host");
    long long stock = report_bytes(path, name, direction, "stock");
    /* Of an unfiltered variable, we carry only fill and the gets of few values. */
    if (host + stock == due.host && (is_filtered(var) ? stock == 0 : !put || host == 0) &&
        cufile + staged == due.device && cufile >= due.own_chunks)
        return true;
    fprintf(stderr,
            "seed %u: %s was %s by cufile %lld, staged %lld, host %lld and stock %lld; it had %lld "
            "host bytes and %lld device bytes, %lld of them in a rank's own chunks\n",
            s->seed, name, direction, cufile, staged, host, stock, due.host, due.device,
            due.own_chunks);
    return false;
}

bool took_our_routes(const struct scenario *s)
{
    CHECK(strcmp(report_driver(file_of(s, ".nc")), "parallel") == 0);
    bool took = true;
    EACH_VAR(var, s)
        for (int put = 0; put < 2; put++)
            took &= took_its_routes(s, var, put);
    return took;
}
