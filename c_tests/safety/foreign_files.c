/* Files from other HDF5 writers behave as in stock, and damage fails only the read that meets it.
 * foreign_files.py makes the files. */
#include "support.h"

#include <sys/resource.h>

enum { ROWS = 8, COLUMNS = 100, DAMAGED_ROW = 3 };

static void make_files(const char *kind)
{
    const char *command = text("%s %s", getenv("MAKE_FILES"), kind);
    CHECK_EQ(run_command(STOCK, (const char *[]){"sh", "-c", command, NULL}), 0);
}

static int get_rows(int ncid, int varid, size_t first, size_t count, int *values)
{
    size_t size = count * COLUMNS * sizeof(int);
    int *buffer = buffer_from(memset(values, 0x55, size), size);
    int status = nc_get_vara_int(ncid, varid, SIZES(first, 0), SIZES(count, COLUMNS), buffer);
    buffer_read(values, buffer, size);
    buffer_free(buffer);
    return status;
}

static void print_rows(FILE *out, int ncid, int varid)
{
    char name[NC_MAX_NAME + 1];
    OK(nc_inq_varname(ncid, varid, name));
    for (size_t row = 0; row < ROWS; row++) {
        int values[COLUMNS];
        OK(get_rows(ncid, varid, row, 1, values));
        fprintf(out, "%s[%zu]:", name, row);
        for (int column = 0; column < COLUMNS; column++)
            fprintf(out, " %d", values[column]);
        fputc('\n', out);
    }
}

static int open_variables(const char *path, int mode, int *ncid)
{
    int variables;
    OK(nc_open(path, mode | gds_flag(), ncid));
    OK(nc_inq_nvars(*ncid, &variables));
    CHECK(variables > 0);
    return variables;
}

STEP(print_file)
{
    FILE *out = fopen(text("%s.txt", arg), "w");
    int ncid;
    for (int varid = open_variables(arg, NC_NOWRITE, &ncid); varid--;)
        print_rows(out, ncid, varid);
    OK(nc_close(ncid));
    fclose(out);
}

/* Changes part of most chunks, so that each has to be read, merged and stored again. */
STEP(update_file)
{
    int ncid;
    int *buffer = buffer_from((int[]){-1, -2, -3, -4, -5, -6, -7, -8, -9, -10}, 10 * sizeof(int));
    for (int varid = open_variables(arg, NC_WRITE, &ncid); varid--;) {
        int order;
        OK(nc_inq_var_endian(ncid, varid, &order));
        /* Before 4.10 stock would store these swapped. */
        if (order != NC_ENDIAN_BIG || netcdf_version() >= 41000)
            OK(nc_put_vara_int(ncid, varid, SIZES(1, 63), SIZES(5, 2), buffer));
    }
    OK(nc_close(ncid));
    buffer_free(buffer);
}

static void run(const char *program, const char *first, const char *second)
{
    CHECK_EQ(run_command(STOCK, (const char *[]){program, first, second, NULL}), 0);
}

TEST(foreign_files_are_read_and_updated_as_by_stock)
{
    const char *paths[] = {"earliest.nc", "latest.nc", "user_block.nc", "shuffle_size_3.nc",
                           "shuffle_size_huge.nc"};
    make_files("foreign");
    for (size_t i = 0; i < LENGTH(paths); i++) {
        const char *ours = paths[i];
        const char *stock = text("stock-%s", ours);
        run("cp", ours, stock);
        WITHOUT_SHIM(print_file, stock);
        print_file(ours);
        run("diff", text("%s.txt", stock), text("%s.txt", ours));
        WITHOUT_SHIM(update_file, stock);
        update_file(ours);
        CHECK(same_files(stock, ours));
    }
    const char *ours[] = {"/filter_masks", "/checksum_last", "/missing_chunks", "/big_endian"};
    for (size_t i = 0; i < 3 * LENGTH(ours); i++)
        CHECK_EQ(report_pipeline(paths[i % 3], ours[i / 3], "read"), ROWS * COLUMNS * sizeof(int));
}

static long peak_megabytes(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss >> 10;
}

TEST(a_damaged_chunk_fails_only_its_own_reads)
{
    make_files("damaged");
    int ncid;
    int values[ROWS * COLUMNS];
    int variables = open_variables("damaged.nc", NC_NOWRITE, &ncid);
    buffer_free(buffer_new(1));
    long before = peak_megabytes();
    for (int varid = 0; varid < variables; varid++) {
        char name[NC_MAX_NAME + 1];
        OK(nc_inq_varname(ncid, varid, name));
        printf("%s\n", name);
        /* In order, so that reading ahead meets the damage first. */
        for (int row = 0; row < 2 * ROWS; row++) {
            bool damaged = row % ROWS == DAMAGED_ROW;
            RETURNS(get_rows(ncid, varid, row % ROWS, 1, values), damaged ? NC_EHDFERR : NC_NOERR);
            for (int column = 0; column < COLUMNS && !damaged; column++)
                CHECK_EQ(values[column], row % ROWS * 1000 + column);
        }
        RETURNS(get_rows(ncid, varid, 0, ROWS, values), NC_EHDFERR);
    }
    OK(nc_close(ncid));
    /* One of the chunks inflates to 128 MB. */
    CHECK(peak_megabytes() - before < 64);

    /* Stock divides by this size. */
    open_variables("shuffle_size_0.nc", NC_NOWRITE, &ncid);
    RETURNS(get_rows(ncid, 0, 0, 1, values), NC_EHDFERR);
    OK(nc_close(ncid));
}
