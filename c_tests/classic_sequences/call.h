/* One put or get, in any form and memory type. */
#ifndef CALL_H
#define CALL_H

#include "sequence.h"

enum form { VAR, VAR1, VARA, VARS, VARM, FORMS };

/* The functions for one memory type, such as nc_put_vara_float and nc_get_var1_float. */
struct api {
    const char *suffix;
    nc_type type; /* NC_NAT for the variable's own */
    void (*functions[2][FORMS])(void);
};
extern const struct api apis[];
extern const size_t api_count;
#define UNTYPED_API (&apis[0])

struct call {
    bool put;
    enum form form;
    const struct api *api;
    /* These hold what the call means, even where the argument is NULL or the form has none. */
    size_t start[MAX_RANK], count[MAX_RANK];
    ptrdiff_t stride[MAX_RANK], imap[MAX_RANK];
    bool null_start, null_count, null_stride, null_imap;
    bool bad_varid;
    bool absurd_count; /* the last count is passed as far more than any buffer holds */
    /* A get whose first and last so many values stock does not define. */
    size_t unsure_values;
};

size_t value_count(const struct var *var, const struct call *call);
/* Makes the call with a buffer_new() buffer, and compares its status and that buffer with stock. */
int perform(struct file *file, struct var *var, struct call *call);

/* Visits a call's values in the order of the file. */
struct cursor {
    size_t done;
    size_t index[MAX_RANK];
    size_t in_variable;  /* the value's place among all those of the variable */
    ptrdiff_t in_memory; /* and in the buffer, from the address that the call is given */
};
struct cursor first_value(const struct var *var, const struct call *call);
void next_value(const struct var *var, const struct call *call, struct cursor *at);

/* transfer.c: a valid call of the form in `call`. Returns false if there is nothing to address. */
bool choose_slab(const struct file *file, const struct var *var, struct call *call);

#endif
