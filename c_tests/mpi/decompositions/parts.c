/* Decompositions: each rank's share of an action's region, and how it lies in the rank's memory. */
#include "scenario.h"

#include <mpi.h>

/* Shares dimension `d` out: the rank has band `(rank / every) % bands`. Inner edges are multiples
 * of `unit`, and bands reach `overlap` past them. */
static void cut(struct action *action, int ranks, int d, int bands, int every, size_t unit,
                size_t overlap, bool even)
{
    size_t first = action->region.start[d], length = action->region.count[d];
    size_t edges[MAX_RANKS + 1] = {first};
    edges[bands] = first + length;
    for (int i = 1; i < bands; i++) {
        size_t edge = first + (length * i + (even ? 0 : below(length))) / bands;
        edges[i] = smaller((edge + unit - 1) / unit * unit, first + length);
    }
    for (int rank = 0; rank < ranks; rank++) {
        int band = rank / every % bands;
        struct slab *slab = &action->parts[rank].slab;
        slab->start[d] = smaller(edges[band], first + length - 1);
        slab->count[d] = smaller(edges[band + 1] + overlap, first + length) - edges[band];
    }
}

static void interleave(struct action *action, int ranks, int d)
{
    size_t length = action->region.count[d];
    for (size_t rank = 0; rank < (size_t)ranks; rank++) {
        struct slab *slab = &action->parts[rank].slab;
        slab->start[d] += smaller(rank, length - 1);
        slab->stride[d] = ranks;
        slab->count[d] = rank < length ? (length - rank - 1) / ranks + 1 : 0;
    }
}

/* The longer of two draws, so that most ranks get something. */
static int draw_dimension(const struct var *var, const struct slab *region)
{
    int a = below(var->ndims), b = below(var->ndims);
    return region->count[a] > region->count[b] ? a : b;
}

static void draw_slabs(const struct var *var, struct action *action, int ranks)
{
    /* BitGroom's result depends on a value's place in the call, so ranks would put unequal ones. */
    bool may_overlap = action->verb != PUT || var->quantize != NC_QUANTIZE_BITGROOM;
#ifdef OPEN_MPI
    /* Its MPI-IO, which writes the unfiltered data, overruns a buffer if the ranks overlap. */
    may_overlap &= action->verb != PUT || is_filtered(var);
#endif
    size_t overlap = may_overlap && percent(12) ? between(1, 3) : 0;
    bool aligned = var->chunk[0] && percent(55), even = percent(60);
    int d = draw_dimension(var, &action->region), e = draw_dimension(var, &action->region);
    for (int i = 0; aligned && i < var->ndims; i++)
        if (action->region.count[i] / var->chunk[i] > action->region.count[d] / var->chunk[d])
            d = i;
    int columns = ranks % 2 == 0 ? 2 : 1;
    action->overlapping = overlap > 0;
    if (may_overlap && percent(action->verb == PUT ? 4 : 20)) {
        action->overlapping = true; /* Every rank has all of it. */
    } else if (percent(15)) {
        interleave(action, ranks, d);
    } else if (d != e && percent(50)) {
        cut(action, ranks, d, ranks / columns, columns, aligned ? var->chunk[d] : 1, overlap, even);
        cut(action, ranks, e, columns, 1, aligned ? var->chunk[e] : 1, overlap, even);
    } else {
        cut(action, ranks, d, ranks, 1, aligned ? var->chunk[d] : 1, overlap, even);
    }

    bool thinned = percent(10);
    unsigned idle_chance = ONE_OF(unsigned, 0, 0, 0, 0, 30, 60);
    for (struct part *part = action->parts; part < action->parts + ranks; part++) {
        if (thinned && percent(60)) {
            size_t step = between(2, 5);
            part->slab.stride[e] *= step;
            part->slab.count[e] = (part->slab.count[e] + step - 1) / step;
        }
        if (percent(idle_chance)) {
            part->absent = action->verb == INDEPENDENT_GET && percent(80);
            part->slab.count[below(var->ndims)] = 0;
            if (percent(50))
                memset(part->slab.count, 0, sizeof part->slab.count);
        }
    }
}

static bool is_real(nc_type type)
{
    return type == NC_FLOAT || type == NC_DOUBLE;
}

static nc_type draw_type(const struct var *var, bool put)
{
    /* Stock quantizes a converted read again, and unfilled storage may or may not be in range. */
    if (var->type == NC_CHAR || (!put && (var->quantize || var->no_fill)) || percent(60))
        return var->type;
    for (;;) {
        nc_type type = between(NC_BYTE, NC_UINT64);
        nc_type from = put ? type : var->type, to = put ? var->type : type;
        /* Before 4.9.3 stock turns every real from 2^63 up into 2^63. */
        if (type == NC_CHAR || (is_real(from) && to == NC_UINT64 && netcdf_version() < 40903))
            continue;
#ifndef __x86_64__
        /* For a real that does not fit an integer we give what stock gives on x86-64. */
        if (is_real(from) && !is_real(to))
            continue;
#endif
        return type;
    }
}

/* The buffer has `halo` more values at both ends of its two fastest dimensions. */
static void lay_out(const struct var *var, struct part *part, size_t halo, bool transposed)
{
    part->span = 1;
    for (int i = 0; i < var->ndims; i++) {
        int d = transposed ? i : var->ndims - 1 - i;
        size_t margin = i < 2 ? halo : 0;
        part->map[d] = part->span;
        part->origin += margin * part->span;
        part->span *= part->slab.count[d] + 2 * margin;
    }
}

static void draw_memory(const struct var *var, struct part *part, bool mapped)
{
    part->form = mapped ? VARM : percent(20) ? VARS : VARA;
    for (int d = 0; d < var->ndims; d++)
        if (part->slab.stride[d] > 1 && !mapped)
            part->form = VARS;
    /* Stock, the oracle, moves such values one at a time. */
    bool small = value_count(var, &part->slab) < 2000;
    if (mapped && !small && part->slab.stride[var->ndims - 1] > 1)
        part->form = VARS;
    mapped = part->form == VARM;
    lay_out(var, part, mapped ? below(4) : 0, mapped && small && percent(25));
}

void draw_parts(const struct var *var, struct action *action, int ranks)
{
    for (int rank = 0; rank < ranks; rank++)
        action->parts[rank].slab = action->region;
    draw_slabs(var, action, ranks);

    bool put = action->verb == PUT;
    bool types_differ = !(put && action->overlapping) && percent(25);
    nc_type type = draw_type(var, put);
    unsigned mapped_chance = ONE_OF(unsigned, 0, 0, 0, 50, 100);
    /* Stock's mapped put can extend only the file's first dimension. */
    for (int d = var->dims[0] == 0 ? 1 : 0; d < var->ndims; d++)
        if (put && action->region.start[d] + action->region.count[d] > action->extent[d])
            mapped_chance = 0;
    unsigned device_chance = ONE_OF(unsigned, 100, 100, 60, 30);
    for (struct part *part = action->parts; part < action->parts + ranks; part++) {
        part->type = types_differ ? draw_type(var, put) : type;
        part->on_device = percent(device_chance);
        draw_memory(var, part, percent(mapped_chance));
    }
}

void cut_into_bands(const struct var *var, struct action *action, int ranks)
{
    for (int rank = 0; rank < ranks; rank++)
        action->parts[rank] = (struct part){.slab = action->region, .type = var->type};
    cut(action, ranks, var->ndims - 1, ranks, 1, 1, 0, true);
    for (int rank = 0; rank < ranks; rank++)
        lay_out(var, &action->parts[rank], 0, false);
}
