/* Serial stock libnetcdf makes every rank's calls, one after the other, and its answers are saved.
 *
 * The puts go to a file like ours, and to a twin of plain variables. The twin answers the gets,
 * because stock misplaces the fill past a variable's own records, and the twin has none. */
#include "scenario.h"

struct oracle {
    const struct scenario *s;
    int ncid, twin;
    bool *written[MAX_VARS];
    FILE *answers;
};

/* The saved answers start with a table of these. */
static struct saved {
    int status;
    long offset;
} table[MAX_SESSIONS][MAX_ACTIONS][MAX_RANKS];
static char *loaded;

static struct saved *entry_of(const struct scenario *s, const struct session *session,
                              const struct action *action, int rank)
{
    return &table[session - s->sessions][action - session->actions][rank];
}

static size_t cell_of(const struct scenario *s, const struct var *var, const size_t *index)
{
    size_t cell = 0;
    for (int d = 0; d < var->ndims; d++)
        cell = cell * (s->dims[var->dims[d]].limit + APPENDED_RECORDS) + index[d];
    return cell;
}

static void note_written(struct oracle *oracle, const struct action *action,
                         const struct part *part)
{
    const struct var *var = &oracle->s->vars[action->var];
    size_t index[MAX_DIMS];
    for (size_t n = value_count(var, &part->slab); var->no_fill && n-- > 0;) {
        locate(var, part, n, index);
        oracle->written[action->var][cell_of(oracle->s, var, index)] = true;
    }
}

/* Without fill, a value is undefined if it was never written, yet lies within the variable. */
static void save_defined(struct oracle *oracle, const struct action *action,
                         const struct part *part)
{
    const struct var *var = &oracle->s->vars[action->var];
    char *defined = malloc(part->span + 1);
    CHECK(defined);
    memset(defined, true, part->span);
    for (size_t n = value_count(var, &part->slab), index[MAX_DIMS]; var->no_fill && n-- > 0;) {
        size_t place = locate(var, part, n, index);
        defined[place] = oracle->written[action->var][cell_of(oracle->s, var, index)];
        for (int d = 0; d < var->ndims; d++)
            defined[place] |= index[d] >= action->extent[d];
    }
    fwrite(defined, 1, part->span, oracle->answers);
    free(defined);
}

static struct saved answer(struct oracle *oracle, const struct action *action,
                           const struct part *part)
{
    char *buffer = initial_buffer(&oracle->s->vars[action->var], action, part);
    struct saved saved = {call(oracle->twin, action, part, buffer), ftell(oracle->answers)};
    if (saved.status != NC_ERANGE)
        OK(saved.status);
    if (action->verb == PUT) {
        RETURNS(call(oracle->ncid, action, part, buffer), saved.status);
        note_written(oracle, action, part);
    } else {
        fwrite(buffer, 1, buffer_size(part), oracle->answers);
        save_defined(oracle, action, part);
    }
    free(buffer);
    return saved;
}

void record_answers(const struct scenario *s)
{
    struct oracle oracle = {.s = s, .answers = fopen(file_of(s, ".answers"), "w")};
    CHECK(oracle.answers && !shim_is_loaded());
    CHECK_EQ(fseek(oracle.answers, sizeof table, SEEK_SET), 0);
    OK(nc_create(file_of(s, "-stock.nc"), NC_NETCDF4, &oracle.ncid));
    OK(nc_create("twin.nc", NC_NETCDF4 | NC_DISKLESS, &oracle.twin));
    define_variables(s, oracle.ncid, false);
    define_variables(s, oracle.twin, true);
    EACH_VAR(var, s) {
        size_t cells = 1;
        for (int d = 0; d < var->ndims; d++)
            cells *= s->dims[var->dims[d]].limit + APPENDED_RECORDS;
        CHECK(oracle.written[var - s->vars] = calloc(cells, sizeof(bool)));
    }

    EACH_SESSION(session, s)
        EACH_ACTION(action, session)
            for (int rank = 0; rank < session->ranks && action->verb != SYNC; rank++)
                *entry_of(s, session, action, rank) = answer(&oracle, action, &action->parts[rank]);

    rewind(oracle.answers);
    fwrite(table, sizeof table, 1, oracle.answers);
    CHECK(!ferror(oracle.answers) && fclose(oracle.answers) == 0);
    OK(nc_close(oracle.ncid));
    OK(nc_close(oracle.twin));
    EACH_VAR(var, s)
        free(oracle.written[var - s->vars]);
}

void load_answers(const struct scenario *s)
{
    free(loaded);
    loaded = read_file(file_of(s, ".answers"), NULL);
    memcpy(table, loaded, sizeof table);
}

struct answer answer_to(const struct scenario *s, const struct session *session,
                        const struct action *action, int rank)
{
    const struct saved *saved = entry_of(s, session, action, rank);
    if (action->verb == PUT)
        return (struct answer){.status = saved->status};
    const char *buffer = loaded + saved->offset;
    return (struct answer){saved->status, buffer, buffer + buffer_size(&action->parts[rank])};
}
