/* A scenario in words, for whoever looks into a failure. */
#include "scenario.h"

static const char *const type_names[] = {"",       "byte",  "char",   "short", "int",   "float",
                                         "double", "ubyte", "ushort", "uint",  "int64", "uint64"};

const char *file_of(const struct scenario *s, const char *suffix)
{
    return text("%u%s", s->seed, suffix);
}

/* Of size_t or ptrdiff_t. */
static void print_list(FILE *out, const char *name, const void *values, int count)
{
    for (int i = 0; i < count; i++)
        fprintf(out, "%s%td", i ? "," : text(" %s=", name), ((const ptrdiff_t *)values)[i]);
}

static void describe_variable(const struct scenario *s, const struct var *var, FILE *out)
{
    fprintf(out, "%s %s(", type_names[var->type], name_of(s, var));
    for (int d = 0; d < var->ndims; d++) {
        const struct dim *dim = &s->dims[var->dims[d]];
        fprintf(out, "%sd%d=%s", d ? ", " : "", var->dims[d],
                dim->unlimited ? "unlimited" : text("%zu", dim->limit));
    }
    fprintf(out, ")%s", var->contiguous ? " contiguous" : "");
    print_list(out, "chunk", var->chunk, var->chunk[0] ? var->ndims : 0);
    if (var->codec != NO_CODEC)
        fprintf(out, " %s=%d", var->codec == DEFLATE ? "deflate" : "zstd", var->level);
    if (var->quantize)
        fprintf(out, " quantize=%d,%d", var->quantize, var->digits);
    fprintf(out, "%s%s%s%s%s\n", var->shuffle ? " shuffle" : "",
            var->fletcher32 ? " fletcher32" : "", var->big_endian ? " big-endian" : "",
            var->no_fill ? " no-fill" : "", var->own_fill_value ? " _FillValue" : "");
}

static void describe_part(const struct var *var, const struct part *part, int rank, FILE *out)
{
    fprintf(out, "    rank %d: %s %s", rank, (const char *[]){"vara", "vars", "varm"}[part->form],
            type_names[part->type]);
    print_list(out, "start", part->slab.start, var->ndims);
    print_list(out, "count", part->slab.count, var->ndims);
    print_list(out, "stride", part->slab.stride, part->form == VARA ? 0 : var->ndims);
    print_list(out, "map", part->map, part->form == VARM ? var->ndims : 0);
    fprintf(out, "%s\n", part->on_device && on_device() ? " device" : "");
}

void describe(const struct scenario *s, FILE *out)
{
    static const char *const verbs[] = {"put", "get", "independent get", "sync after"};
    fprintf(out, "The ranks are the processes");
    for (int rank = 0; rank < s->ranks; rank++)
        fprintf(out, " %d", s->world_rank[rank]);
    fprintf(out, "\n");
    EACH_VAR(var, s)
        describe_variable(s, var, out);
    EACH_SESSION(session, s) {
        fprintf(out, "session %td: %s %s\n", session - s->sessions,
                session->player == OURS ? "ncgds" : "stock",
                (const char *[]){"creates", "opens to write", "opens to read"}[session->mode]);
        EACH_ACTION(action, session) {
            const struct var *var = &s->vars[action->var];
            fprintf(out, "  action %td: %s %s", action - session->actions, verbs[action->verb],
                    name_of(s, var));
            print_list(out, "extent", action->extent, var->ndims);
            fprintf(out, "\n");
            for (int rank = 0; rank < session->ranks && action->verb != SYNC; rank++)
                if (!action->parts[rank].absent)
                    describe_part(var, &action->parts[rank], rank, out);
        }
    }
}
