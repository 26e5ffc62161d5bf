/* Makes a pattern's calls in this process, and measures what they cost. */
#include "../random/random.h"
#include "pattern.h"

#include <sys/stat.h>

/* Successive puts take their values from different offsets, so that each changes the file. */
enum { OFFSETS = 1009, CACHE_SLOTS = 10007 };

struct player {
    const struct pattern *pattern;
    const char *path;
    int ncid;
    size_t value_bytes, piece_bytes;
    char *to_put, *got;
    size_t puts;
    struct outcome outcome;
};

static struct player new_player(const struct pattern *pattern, const char *path)
{
    size_t count = product(pattern->count);
    size_t size = pattern->as_double ? sizeof(double) : sizeof(float);
    struct player player = {.pattern = pattern,
                            .path = path,
                            .value_bytes = size,
                            .piece_bytes = count * size,
                            .to_put = malloc((count + OFFSETS) * size),
                            .got = malloc(count * size),
                            .outcome.checksum = 1};
    for (size_t i = 0; i < count + OFFSETS; i++) {
        if (pattern->as_double)
            ((double *)player.to_put)[i] = -series_value(1, i);
        else
            ((float *)player.to_put)[i] = -series_value(1, i);
    }
    /* Resident from the start, so that it does not count as growth. */
    memset(player.got, 1, player.piece_bytes);
    return player;
}

static void open_file(struct player *player)
{
    const struct pattern *pattern = player->pattern;
    if (pattern->cache == PROCESS_CACHE)
        OK(nc_set_chunk_cache(pattern->cache_bytes, CACHE_SLOTS, 0.75));
    if (pattern->contents == NEW_FILE)
        player->ncid = create_file(pattern, player->path);
    else
        player->ncid = open_existing_file(pattern, player->path);

    for (int varid = 0; varid < pattern->variables; varid++) {
        size_t bytes;
        if (pattern->cache == VARIABLE_CACHE)
            OK(nc_set_var_chunk_cache(player->ncid, varid, pattern->cache_bytes, CACHE_SLOTS,
                                      0.75));
        OK(nc_get_var_chunk_cache(player->ncid, varid, &bytes, NULL, NULL));
        player->outcome.cache_bytes += bytes;
    }
    /* A get needs its records to exist. */
    bool gets_first = pattern->action != PUT && pattern->action != PUT_THEN_GET;
    if (pattern->contents == NEW_FILE && pattern->unlimited && gets_first) {
        put_last_values(pattern, player->ncid);
        player->outcome.bytes_put += pattern->variables * sizeof(float);
    }
}

static void choose_start(const struct pattern *pattern, size_t step, size_t start[AXES])
{
    for (int axis = X; axis >= 0; axis--) {
        size_t last = pattern->shape[axis] - piece_span(pattern, axis);
        size_t spacing = pattern->spacing[axis];
        size_t places = last / spacing + 1;
        switch (pattern->walk) {
        case FORWARD: start[axis] = step % places * spacing; break;
        case BACKWARD: start[axis] = (places - 1 - step % places) * spacing; break;
        case RANDOM: start[axis] = below(places) * spacing; break;
        case ANYWHERE: start[axis] = between(0, last); break;
        case SAME_PLACE: start[axis] = places / 2 * spacing; break;
        }
        step /= places;
    }
}

static void transfer(struct player *player, int varid, const size_t place[AXES], bool put)
{
    const struct pattern *pattern = player->pattern;
    int ncid = player->ncid;
    int first = AXES - pattern->rank;
    const size_t *start = place + first;
    const size_t *count = pattern->count + first;
    const ptrdiff_t *stride =
        STRIDES(pattern->stride[0], pattern->stride[1], pattern->stride[2]) + first;
    struct outcome *outcome = &player->outcome;
    if (put) {
        const void *values = player->to_put + player->puts++ % OFFSETS * player->value_bytes;
        OK(pattern->as_double ? nc_put_vars_double(ncid, varid, start, count, stride, values)
                              : nc_put_vars_float(ncid, varid, start, count, stride, values));
        outcome->bytes_put += player->piece_bytes;
    } else {
        /* With NC_NOFILL, what was never written is either 0 or left as it is. */
        void *values = memset(player->got, 0, player->piece_bytes);
        OK(pattern->as_double ? nc_get_vars_double(ncid, varid, start, count, stride, values)
                              : nc_get_vars_float(ncid, varid, start, count, stride, values));
        outcome->checksum = add_to_checksum(outcome->checksum, values, player->piece_bytes);
        outcome->bytes_got += player->piece_bytes;
    }
}

static void take_step(struct player *player, int varid, size_t step)
{
    enum action action = player->pattern->action;
    size_t start[AXES];
    choose_start(player->pattern, step, start);
    if (action == GET_OR_PUT)
        action = percent(50) ? GET : PUT;
    bool put_first = action == PUT || action == PUT_THEN_GET;
    transfer(player, varid, start, put_first);
    if (action == GET_THEN_PUT || action == PUT_THEN_GET)
        transfer(player, varid, start, !put_first);
}

static void do_chores(struct player *player, size_t steps_taken)
{
    const struct pattern *pattern = player->pattern;
    for (enum chore chore = 0; chore < CHORES; chore++) {
        size_t every = pattern->every[chore] * (pattern->one_by_one ? 1 : pattern->variables);
        if (every && steps_taken % every == 0)
            player->outcome.bytes_put +=
                do_chore(pattern, chore, steps_taken / every - 1, player->path, &player->ncid);
    }
}

static void take_steps(struct player *player, size_t from, size_t to)
{
    const struct pattern *pattern = player->pattern;
    for (size_t n = from; n < to; n++) {
        if (pattern->one_by_one)
            take_step(player, n / pattern->steps, n % pattern->steps);
        else
            take_step(player, n % pattern->variables, n / pattern->variables);
        do_chores(player, n + 1);
    }
}

struct outcome play(const struct pattern *pattern, const char *path)
{
    struct player player = new_player(pattern, path);
    size_t all_steps = pattern->steps * pattern->variables;
    seed_random(pattern->seed);

    struct traffic at_start = traffic_so_far();
    open_file(&player);
    size_t resident = resident_bytes();
    take_steps(&player, 0, all_steps / 2);
    struct traffic at_half = traffic_so_far();
    take_steps(&player, all_steps / 2, all_steps);
    player.outcome.late = traffic_since(at_half);
    OK(nc_close(player.ncid));
    player.outcome.total = traffic_since(at_start);
    size_t peak = process_bytes("VmHWM");
    player.outcome.growth = peak - MIN(peak, resident);
    struct stat file;
    CHECK_EQ(stat(path, &file), 0);
    player.outcome.file_bytes = file.st_size;

    free(player.to_put);
    free(player.got);
    return player.outcome;
}
