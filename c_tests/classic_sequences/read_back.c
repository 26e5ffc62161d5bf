/* Stock reads a compressed file, and finds in it what its own classic file holds. */
#include "sequence.h"

/* In the file of known values, each of these is followed by a flag for each of its values. */
struct window {
    int varid;
    size_t start[MAX_RANK], count[MAX_RANK];
    size_t values;
};

static const char *known_path(int number)
{
    return text("known-%d", number);
}

static void save_window(FILE *out, const struct file *file, const struct var *var, size_t first,
                        size_t rows)
{
    struct window window = {varid_of(file, var), {first}, {rows}, rows * row_length(var)};
    for (int d = 1; d < var->rank; d++)
        window.count[d] = var->dims[d]->length;
    fwrite(&window, sizeof window, 1, out);
    fwrite(var->known + first * row_length(var), 1, window.values, out);
}

void save_known_values(const struct file *file)
{
    FILE *out = fopen(known_path(file->number), "wb");
    for (const struct var *var = file->vars; var < &file->vars[file->var_count]; var++) {
        if (var->rank == 0)
            save_window(out, file, var, 0, 1);
        for (int i = 0; var->rank > 0 && i < var->dims[0]->window_count; i++) {
            const struct dim *dim = var->dims[0];
            size_t first = dim->window_starts[i];
            size_t rest = first < dim->length ? dim->length - first : 0;
            if (rest > 0)
                save_window(out, file, var, first,
                            rest < dim->window_length ? rest : dim->window_length);
        }
    }
    CHECK_EQ(fclose(out), 0);
}

static void compare_window(int ours, int stock, const struct window *window, const bool *known)
{
    nc_type type;
    OK(nc_inq_vartype(stock, window->varid, &type));
    size_t size = size_of_atomic(type);
    char *our_values = malloc(window->values * size);
    char *stock_values = malloc(window->values * size);
    OK(nc_get_vara(ours, window->varid, window->start, window->count, our_values));
    OK(nc_get_vara(stock, window->varid, window->start, window->count, stock_values));
    for (size_t i = 0; i < window->values; i++)
        if (known[i] && memcmp(our_values + i * size, stock_values + i * size, size) != 0)
            FAIL("read back, value %zu of v%d from row %zu on is not stock's", i, window->varid,
                 window->start[0]);
    free(our_values);
    free(stock_values);
}

static void check_storage(int ours, int stock)
{
    int format, asked_for, var_count;
    OK(nc_inq_format(ours, &format));
    OK(nc_inq_format(stock, &asked_for));
    CHECK_EQ(format, asked_for == NC_FORMAT_CDF5 ? NC_FORMAT_NETCDF4 : NC_FORMAT_NETCDF4_CLASSIC);
    /* It is unset if the second run had no shim either. */
    if (!getenv("NCGDS_TEST_LIBRARY"))
        return;
    OK(nc_inq_nvars(ours, &var_count));
    for (int varid = 0; varid < var_count; varid++) {
        nc_type type;
        int rank, shuffle, deflate, level;
        OK(nc_inq_var(ours, varid, NULL, &type, &rank, NULL, NULL));
        OK(nc_inq_var_deflate(ours, varid, &shuffle, &deflate, &level));
        if (rank > 0 && type != NC_CHAR && !(deflate && (shuffle || size_of_atomic(type) == 1)))
            FAIL("v%d was stored without shuffle and deflate", varid);
    }
}

void read_back(int number)
{
    int ours, stock;
    OK(nc_open(path_of(SHIM, number), NC_NOWRITE, &ours));
    OK(nc_open(path_of(STOCK, number), NC_NOWRITE, &stock));
    char *our_header = describe_header(ours), *stock_header = describe_header(stock);
    check_same_lines(our_header, stock_header);
    free(our_header);
    free(stock_header);
    check_storage(ours, stock);

    FILE *in = fopen(known_path(number), "rb");
    for (struct window window; fread(&window, sizeof window, 1, in) == 1;) {
        bool *known = malloc(window.values);
        CHECK_EQ(fread(known, 1, window.values, in), window.values);
        compare_window(ours, stock, &window, known);
        free(known);
    }
    fclose(in);
    OK(nc_close(ours));
    OK(nc_close(stock));
}
