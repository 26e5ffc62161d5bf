/* A scenario is all that happens to one file: its variables, and the sessions, from a create or an
 * open to the close, in which ranks put and get their parts of them. It follows from the seed and
 * the stack alone, so every process draws the same. */
#ifndef SCENARIO_H
#define SCENARIO_H

#include "../../random/values.h"

enum { MAX_RANKS = 6, MAX_DIMS = 4, MAX_VARS = 3, MAX_SESSIONS = 8, MAX_ACTIONS = 24 };
/* The ranks on which stock appends, and the records that its appends add at most. */
enum { STOCK_RANKS = 2, APPENDED_RECORDS = 2 };

struct dim {
    bool unlimited;
    size_t limit;  /* the length, or how far an unlimited dimension grows before stock appends */
    size_t length; /* the length so far */
};

enum codec { NO_CODEC, DEFLATE, ZSTD };

struct var {
    nc_type type;
    int ndims;
    int dims[MAX_DIMS];
    bool contiguous;
    size_t chunk[MAX_DIMS]; /* zeros for libnetcdf's choice */
    enum codec codec;
    int level;
    bool shuffle, fletcher32, big_endian, no_fill, own_fill_value;
    int quantize, digits;
    size_t extent[MAX_DIMS]; /* how far the variable itself reaches so far */
};

enum form { VARA, VARS, VARM };

struct slab {
    size_t start[MAX_DIMS], count[MAX_DIMS];
    ptrdiff_t stride[MAX_DIMS];
};

/* One rank's call. */
struct part {
    bool absent; /* from an independent get */
    struct slab slab;
    enum form form;
    nc_type type;
    bool on_device; /* if the test has a device */
    ptrdiff_t map[MAX_DIMS];
    size_t origin, span; /* in values: the first one's place in the buffer, and its size */
};

enum verb { PUT, GET, INDEPENDENT_GET, SYNC };

struct action {
    enum verb verb;
    int var;
    struct slab region; /* the box that the parts are cut from */
    bool overlapping;
    unsigned values_seed;
    size_t extent[MAX_DIMS]; /* the variable's, before this action */
    struct part parts[MAX_RANKS];
};

/* Who plays a session, in the order of their turns. Only OURS has the shim. */
enum player { STOCK_FIRST, OURS, STOCK_SERIAL, STOCK_PARALLEL, STOCK_LAST, PLAYERS };

struct session {
    enum player player;
    enum { CREATE, WRITE, READ } mode;
    int ranks;
    int action_count;
    struct action actions[MAX_ACTIONS];
    size_t lengths[MAX_DIMS]; /* of the dimensions, at the close */
};

struct scenario {
    unsigned seed;
    int ranks;
    int world_rank[MAX_RANKS]; /* the process that plays each rank */
    bool stock_creates;
    int var_count, session_count;
    struct dim dims[MAX_DIMS];
    struct var vars[MAX_VARS];
    struct session sessions[MAX_SESSIONS];
    /* Whether serial stock, playing every put, makes a file that has no undefined value. */
    bool is_fully_defined;
};

#define EACH_VAR(var, s) for (const struct var *var = s->vars; var < s->vars + s->var_count; var++)
#define EACH_SESSION(session, s)                                                                   \
    for (const struct session *session = s->sessions; session < s->sessions + s->session_count;    \
         session++)
#define EACH_ACTION(action, session)                                                               \
    for (const struct action *action = session->actions;                                           \
         action < session->actions + session->action_count; action++)

static inline bool is_filtered(const struct var *var)
{
    return var->codec != NO_CODEC || var->fletcher32;
}

static inline size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* variables.c */
void draw_variables(struct scenario *s);
/* A twin has the same values in the plainest storage: fixed dimensions, filled, no filters. */
void define_variables(const struct scenario *s, int ncid, bool as_twin);
const char *name_of(const struct scenario *s, const struct var *var);

/* sessions.c */
/* The result lasts until the next call. */
const struct scenario *draw_scenario(unsigned seed);

/* parts.c */
/* Cuts the action's region up in any way, or into plain bands for stock. */
void draw_parts(const struct var *var, struct action *action, int ranks);
void cut_into_bands(const struct var *var, struct action *action, int ranks);

/* call.c */
size_t value_count(const struct var *var, const struct slab *slab);
/* The index in the variable, and the place in the buffer, of a part's `n`th value. */
size_t locate(const struct var *var, const struct part *part, size_t n, size_t index[MAX_DIMS]);
size_t buffer_size(const struct part *part);
/* A host buffer as it is before the call, to be freed. */
char *initial_buffer(const struct var *var, const struct action *action, const struct part *part);
int call(int ncid, const struct action *action, const struct part *part, void *buffer);

/* describe.c */
const char *file_of(const struct scenario *s, const char *suffix);
void describe(const struct scenario *s, FILE *out);

/* oracle.c */
struct answer {
    int status;
    const char *buffer;  /* after a get */
    const char *defined; /* after a get, whether each value of the buffer is defined */
};
void record_answers(const struct scenario *s);
void load_answers(const struct scenario *s);
struct answer answer_to(const struct scenario *s, const struct session *session,
                        const struct action *action, int rank);

/* play.c */
/* These return whether every status and value was the oracle's. */
bool play_alone(const struct scenario *s, enum player player);
bool play_on_ranks(const struct scenario *s, enum player player);

/* routes.c */
/* Gives this process its memory limits, which differ from one to the next. */
void limit_memory(int world_rank);
bool took_our_routes(const struct scenario *s);

#endif
