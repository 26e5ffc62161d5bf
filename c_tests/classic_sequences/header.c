/* Attributes and names, and the comparison of all that a header holds. */
#include "sequence.h"

static const char *const attribute_names[] = {"a", "b2", "axis", "units", "history", "long_name"};

static const char *random_attribute_name(void)
{
    return attribute_names[below(LENGTH(attribute_names))];
}

static int random_owner(const struct file *file)
{
    return percent(40) ? NC_GLOBAL : (int)below(file->var_count);
}

/* A name that neither file has had. */
const char *new_name(void)
{
    static int count;
    return text("n%d%.*s", ++count, (int)below(9), "________");
}

static void put_attribute(struct file *file, int varid, const char *name, bool defining)
{
    nc_type type = percent(50) ? NC_CHAR : random_type(file);
    size_t length = percent(defining ? 12 : 0) ? between(1000, 5000) : below(12);
    if (!defining && (percent(60) || !refuses_wrong_mode(file))) {
        if (nc_inq_att(file->ncid, varid, name, &type, &length) != NC_NOERR)
            return;
        length -= percent(50) ? below(length + 1) : 0;
    }
    bool exists = nc_inq_att(file->ncid, varid, name, NULL, NULL) == NC_NOERR;
    if (exists && length <= 1 && type == NC_CHAR && file->will_abort &&
        differs(ABORT_KEEPS_REMOVED_NAME))
        return;
    size_t size = size_of_atomic(type);
    void *values = malloc(length * size + 1);
    random_values(values, length, type, size, false);
    TRACED(file, nc_put_att(file->ncid, varid, name, type, length, values),
           "nc_put_att(v%d, %s, type %d, %zu)", varid, name, type, length);
    free(values);
}

static bool may_rename_in_data_mode(struct file *file, const char *old, const char *name)
{
    file->has_shortened_name |= strlen(name) < strlen(old);
    return strlen(name) <= strlen(old) ||
           (refuses_wrong_mode(file) &&
            !(file->has_shortened_name && differs(SHORTENED_NAME_LOSES_ITS_ROOM)));
}

void change_attribute(struct file *file, bool defining)
{
    int varid = random_owner(file);
    const char *name = random_attribute_name();
    const char *other = random_attribute_name();
    bool exists = nc_inq_att(file->ncid, varid, name, NULL, NULL) == NC_NOERR;
    bool may_rename = (exists || !differs(STATUS_OF_BAD_RENAME)) &&
                      (defining || may_rename_in_data_mode(file, name, other));
    int choice = below(100);
    if (choice < 75 || (file->will_abort && differs(ABORT_KEEPS_REMOVED_NAME)))
        put_attribute(file, varid, name, defining);
    else if (choice < 85 && (defining || refuses_wrong_mode(file)))
        TRACED(file, nc_del_att(file->ncid, varid, name), "nc_del_att(v%d, %s)", varid, name);
    else if (may_rename)
        TRACED(file, nc_rename_att(file->ncid, varid, name, other), "nc_rename_att(v%d, %s, %s)",
               varid, name, other);
}

void rename_something(struct file *file, bool defining)
{
    if (file->will_abort && differs(ABORT_KEEPS_RENAMES))
        return;
    int ncid = file->ncid;
    bool is_dim = percent(40);
    int id = below(is_dim ? file->dim_count : file->var_count);
    char old[NC_MAX_NAME + 1];
    OK((is_dim ? nc_inq_dimname : nc_inq_varname)(ncid, id, old));
    const char *name = new_name();
    if (!defining && (!may_rename_in_data_mode(file, old, name) ||
                      (is_dim && strlen(name) > strlen(old) && differs(LONGER_DIMENSION_NAME))))
        return;
    TRACED(file, (is_dim ? nc_rename_dim : nc_rename_var)(ncid, id, name), "nc_rename_%s(%d, %s)",
           is_dim ? "dim" : "var", id, name);
}

static int by_name(const void *a, const void *b)
{
    return strcmp(a, b);
}

static void describe_attributes(FILE *out, int ncid, int varid)
{
    int count;
    OK(nc_inq_varnatts(ncid, varid, &count));
    char names[count + 1][NC_MAX_NAME + 1];
    for (int i = 0; i < count; i++)
        OK(nc_inq_attname(ncid, varid, i, names[i]));
    if (differs(ATTRIBUTE_ORDER))
        qsort(names, count, sizeof *names, by_name);
    for (int i = 0; i < count; i++) {
        nc_type type;
        size_t length;
        OK(nc_inq_att(ncid, varid, names[i], &type, &length));
        size_t size = length * size_of_atomic(type);
        unsigned char *bytes = malloc(size + 1);
        OK(nc_get_att(ncid, varid, names[i], bytes));
        unsigned hash = 0;
        for (size_t at = 0; at < size; at++)
            hash = hash * 16777619 + bytes[at] + 1;
        fprintf(out, "v%d:%s, type %d, length %zu, hash %x\n", varid, names[i], type, length, hash);
        free(bytes);
    }
}

char *describe_header(int ncid)
{
    char *lines, name[NC_MAX_NAME + 1];
    size_t size, length;
    FILE *out = open_memstream(&lines, &size);
    int dim_count, var_count, unlimited;
    OK(nc_inq(ncid, &dim_count, &var_count, NULL, &unlimited));
    fprintf(out, "%d dimensions, %d variables, unlimited %d\n", dim_count, var_count, unlimited);
    for (int dimid = 0; dimid < dim_count; dimid++) {
        OK(nc_inq_dim(ncid, dimid, name, &length));
        fprintf(out, "d%d is %s, length %zu\n", dimid, name, length);
    }
    describe_attributes(out, ncid, NC_GLOBAL);
    for (int varid = 0; varid < var_count; varid++) {
        nc_type type;
        int rank, dimids[MAX_RANK];
        OK(nc_inq_var(ncid, varid, name, &type, &rank, dimids, NULL));
        fprintf(out, "v%d is %s, type %d", varid, name, type);
        for (int d = 0; d < rank; d++)
            fprintf(out, ", d%d", dimids[d]);
        fputc('\n', out);
        describe_attributes(out, ncid, varid);
    }
    fclose(out);
    return lines;
}

void check_same_lines(const char *ours, const char *stock)
{
    while (*ours || *stock) {
        int length = strcspn(ours, "\n");
        if (strncmp(ours, stock, length + 1) != 0)
            FAIL("the header has \"%.*s\", and with stock \"%.*s\"", length, ours,
                 (int)strcspn(stock, "\n"), stock);
        ours += length + 1;
        stock += length + 1;
    }
}

void compare_header(struct file *file)
{
    trace("%s%d: inquire the whole header\n", file->handle, file->number);
    char *lines = describe_header(file->ncid);
    const char *snapshot = next_snapshot();
    if (is_stock_run) {
        write_file(snapshot, lines, strlen(lines));
    } else {
        char *stock = read_file(snapshot, NULL);
        check_same_lines(lines, stock);
        free(stock);
    }
    free(lines);
}

void compare_fill_mode(struct file *file, struct var *var)
{
    if (file->has_unfilled_bytes && differs(INQUIRED_FILL_MODE))
        return;
    int no_fill = -1;
    uint64_t fill = 0;
    int varid = varid_of(file, var);
    TRACED(file, nc_inq_var_fill(file->ncid, varid, &no_fill, &fill), "nc_inq_var_fill(v%d)",
           varid);
    same_values(&no_fill, 1, sizeof no_fill);
    if (!differs(INQUIRED_FILL_VALUE))
        same_values(&fill, 1, sizeof fill);
}
