/* A scenario's sessions, and the region that each of their actions covers. */
#include "scenario.h"

#include <H5public.h>

static struct session *add_session(struct scenario *s, enum player player, int mode, int ranks)
{
    CHECK(s->session_count < MAX_SESSIONS);
    struct session *session = &s->sessions[s->session_count++];
    session->player = player;
    session->mode = mode;
    session->ranks = ranks;
    for (int d = 0; d < MAX_DIMS; d++)
        session->lengths[d] = s->dims[d].length;
    return session;
}

static struct action *add_action(struct scenario *s, enum verb verb, const struct var *var)
{
    struct session *session = &s->sessions[s->session_count - 1];
    CHECK(session->action_count < MAX_ACTIONS);
    struct action *action = &session->actions[session->action_count++];
    *action = (struct action){.verb = verb, .var = var - s->vars, .values_seed = random_bits()};
    for (int d = 0; d < var->ndims; d++) {
        action->extent[d] = action->region.count[d] = var->extent[d];
        action->region.stride[d] = 1;
    }
    return action;
}

/* Before 4.10.1, stock stores the wrong byte order in a big-endian variable after reopening. */
static bool stock_swaps(const struct var *var, const struct session *session)
{
    return var->big_endian && session->mode != CREATE && netcdf_version() < 41001;
}

static void note_put(struct scenario *s, const struct action *action)
{
    struct session *session = &s->sessions[s->session_count - 1];
    struct var *var = &s->vars[action->var];
    for (int rank = 0; rank < session->ranks; rank++) {
        const struct slab *slab = &action->parts[rank].slab;
        for (int d = 0; d < var->ndims && value_count(var, slab); d++) {
            size_t end = slab->start[d] + (slab->count[d] - 1) * slab->stride[d] + 1;
            struct dim *dim = &s->dims[var->dims[d]];
            if (end > var->extent[d])
                var->extent[d] = end;
            if (end > dim->length)
                session->lengths[var->dims[d]] = dim->length = end;
        }
    }
}

static void narrow(struct slab *region, int d)
{
    size_t skipped = below(region->count[d]);
    region->start[d] += skipped;
    region->count[d] = between(1, region->count[d] - skipped);
}

static void draw_put(struct scenario *s, const struct var *var, int ranks)
{
    struct action *action = add_action(s, PUT, var);
    struct slab *region = &action->region;
    bool partial = percent(30);
    for (int d = 0; d < var->ndims; d++) {
        const struct dim *dim = &s->dims[var->dims[d]];
        region->count[d] = dim->limit;
        if (!dim->unlimited) {
            if (partial && percent(50))
                narrow(region, d);
            continue;
        }
        /* The next records, or some after a gap, or a rewrite. */
        size_t next = var->extent[d] + percent(10);
        region->start[d] = next < dim->limit && percent(65) ? next
                           : var->extent[d]                 ? below(var->extent[d])
                                                            : 0;
        size_t records = percent(50)                    ? 1
                         : var->chunk[d] && percent(40) ? var->chunk[d]
                                                        : between(2, 7);
        region->count[d] = smaller(records, dim->limit - region->start[d]);
    }
    draw_parts(var, action, ranks);
    note_put(s, action);
}

/* It may reach past the variable's own records. */
static void draw_get(struct scenario *s, enum verb verb, const struct var *var, int ranks)
{
    for (int d = 0; d < var->ndims; d++)
        if (s->dims[var->dims[d]].length == 0)
            return;
    struct action *action = add_action(s, verb, var);
    bool partial = percent(40);
    for (int d = 0; d < var->ndims; d++) {
        action->region.count[d] = s->dims[var->dims[d]].length;
        if (partial && percent(50))
            narrow(&action->region, d);
    }
    draw_parts(var, action, ranks);
}

static const struct var *any_var(const struct scenario *s)
{
    return &s->vars[below(s->var_count)];
}

static void draw_our_session(struct scenario *s, int mode)
{
    add_session(s, OURS, mode, s->ranks);
    /* These come first: a filtered variable that was made collective cannot be changed back. */
    for (int n = mode == CREATE || percent(40) ? 0 : between(1, 2); n > 0; n--)
        draw_get(s, INDEPENDENT_GET, any_var(s), s->ranks);
    for (int n = mode == READ ? 0 : between(1, 2 + 2 * s->var_count); n > 0; n--) {
        const struct var *var = any_var(s);
        draw_put(s, var, s->ranks);
        if (percent(15))
            add_action(s, SYNC, var);
        if (percent(20))
            draw_get(s, GET, percent(70) ? var : any_var(s), s->ranks);
    }
    EACH_VAR(var, s)
        if (percent(mode == READ ? 90 : 30))
            draw_get(s, GET, var, s->ranks);
}

/* Stock fails or hangs on these, in files of its own too. */
static bool defeats_parallel_stock(const struct scenario *s, const struct var *var)
{
    return var->codec == ZSTD ||
           (!H5_VERSION_GE(1, 14, 0) && is_filtered(var) && (var->big_endian || s->stock_creates));
}

/* Stock reads each variable as far as it goes, and then writes the next record or the first row. */
static void draw_stock_session(struct scenario *s, enum player player, int mode, int ranks)
{
    const struct session *session = add_session(s, player, mode, ranks);
    EACH_VAR(var, s) {
        if (player == STOCK_PARALLEL && defeats_parallel_stock(s, var))
            continue;
        struct slab whole = {0};
        memcpy(whole.count, var->extent, sizeof whole.count);
        if (value_count(var, &whole))
            cut_into_bands(var, add_action(s, GET, var), ranks);
        if (mode == READ || stock_swaps(var, session))
            continue;
        struct action *action = add_action(s, PUT, var);
        action->region.count[0] = 1;
        for (int d = 0; d < var->ndims; d++) {
            if (s->dims[var->dims[d]].unlimited) {
                action->region.start[d] = var->extent[d];
                action->region.count[d] = 1;
            }
        }
        cut_into_bands(var, action, ranks);
        note_put(s, action);
    }
}

static void draw_ranks(struct scenario *s)
{
    s->ranks = s->seed % MAX_RANKS + 1;
    for (int i = 0; i < MAX_RANKS; i++) {
        int other = below(i + 1);
        s->world_rank[i] = s->world_rank[other];
        s->world_rank[other] = i;
    }
}

const struct scenario *draw_scenario(unsigned seed)
{
    static struct scenario scenario;
    struct scenario *s = memset(&scenario, 0, sizeof scenario);
    s->seed = seed;
    seed_random(seed);
    draw_ranks(s);
    s->stock_creates = percent(20);
    draw_variables(s);
    s->is_fully_defined = true;
    EACH_VAR(var, s)
        s->is_fully_defined &= !var->no_fill;

    if (s->stock_creates) {
        add_session(s, STOCK_FIRST, CREATE, 1);
        for (int n = below(2 + 2 * s->var_count); n > 0; n--)
            draw_put(s, any_var(s), 1);
    }
    draw_our_session(s, s->stock_creates ? WRITE : CREATE);
    if (percent(40))
        draw_our_session(s, WRITE);
    if (percent(70))
        draw_our_session(s, READ);
    draw_stock_session(s, STOCK_SERIAL, WRITE, 1);
    draw_stock_session(s, STOCK_PARALLEL, WRITE, STOCK_RANKS);
    draw_stock_session(s, STOCK_LAST, READ, 1);
    return s;
}
