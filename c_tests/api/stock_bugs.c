/* Where stock libnetcdf gives a wrong answer, we give the right one. Its faults around full disks,
 * fork and leaks are in ../safety. */
#include "support.h"

#include <hdf5.h>
#include <math.h>

enum { FILL = -9, GUARD = 77 };

static int ncid;

static int define(const char *name, nc_type type, int rank, const int *dimids)
{
    int varid;
    OK(nc_def_var(ncid, name, type, rank, dimids, &varid));
    OK(nc_def_var_chunking(ncid, varid, NC_CHUNKED, SIZES(2, 2)));
    return varid;
}

/* Makes "v"(a, b) of 4 by 5, where a size of 0 is unlimited. Another variable stretches the
 * dimensions, while v holds 10 * i + j only in its first `rows` by `columns`. */
static int short_variable(size_t a, size_t b, size_t rows, size_t columns)
{
    int dimids[2];
    OK(nc_create("a.nc", GDS, &ncid));
    OK(nc_def_dim(ncid, "a", a, &dimids[0]));
    OK(nc_def_dim(ncid, "b", b, &dimids[1]));
    int varid = define("v", NC_INT, 2, dimids);
    int other = define("other", NC_INT, 2, dimids);
    OK(nc_def_var_fill(ncid, varid, NC_FILL, &(int){FILL}));
    OK(nc_put_var1_int(ncid, other, SIZES(3, 4), &(int){1}));
    for (size_t i = 0; i < rows; i++)
        for (size_t j = 0; j < columns; j++)
            OK(nc_put_var1_int(ncid, varid, SIZES(i, j), &(int){10 * i + j}));
    return varid;
}

static void read_every_slab(size_t a, size_t b, size_t rows, size_t columns)
{
    int varid = short_variable(a, b, rows, columns);
    int got[21];
    int *buffer = buffer_new(sizeof got);
    for (int reopened = 0; reopened < 2; reopened++) {
        for (size_t n = 0; n < 4 * 5 * 2 * 2; n++) {
            size_t start[] = {n % 4, n / 4 % 5};
            ptrdiff_t step[] = {1 + n / 20 % 2, 1 + n / 40};
            size_t count[] = {(3 - start[0]) / step[0] + 1, (4 - start[1]) / step[1] + 1};
            for (size_t k = 0; k < LENGTH(got); k++)
                got[k] = GUARD;
            buffer_write(buffer, got, sizeof got);
            OK(nc_get_vars_int(ncid, varid, start, count, step, buffer));
            buffer_read(got, buffer, sizeof got);
            for (size_t k = 0; k < count[0] * count[1]; k++) {
                size_t i = start[0] + k / count[1] * step[0];
                size_t j = start[1] + k % count[1] * step[1];
                CHECK_EQ(got[k], i < rows && j < columns ? (int)(10 * i + j) : FILL);
            }
            CHECK_EQ(got[count[0] * count[1]], GUARD);
        }
        OK(nc_close(ncid));
        if (!reopened)
            OK(nc_open("a.nc", NC_HDF5GDS, &ncid));
    }
    buffer_free(buffer);
}

TEST(a_strided_read_across_the_extent_keeps_the_real_values)
{
    for (size_t rows = 1; rows < 4; rows++)
        read_every_slab(NC_UNLIMITED, 5, rows, 5);
}

TEST(fill_lands_in_place_when_the_unlimited_dimension_is_last)
{
    read_every_slab(4, NC_UNLIMITED, 4, 3);
}

TEST(fill_lands_in_place_with_two_unlimited_dimensions)
{
    read_every_slab(NC_UNLIMITED, NC_UNLIMITED, 2, 3);
}

TEST(a_variable_that_was_never_written_reads_as_fill)
{
    read_every_slab(NC_UNLIMITED, NC_UNLIMITED, 0, 0);
}

enum { COUNT = 4 };

static void create_vector(nc_type type, int layout)
{
    int dimid, varid;
    OK(nc_create("a.nc", GDS, &ncid));
    OK(nc_def_dim(ncid, "x", COUNT, &dimid));
    OK(nc_def_var(ncid, "v", type, 1, &dimid, &varid));
    OK(nc_def_var_chunking(ncid, varid, layout, layout == NC_CHUNKED ? SIZES(2) : NULL));
}

static void put_and_close(int (*put)(int, int, const void *), const void *values, size_t size)
{
    void *buffer = buffer_from(values, size);
    OK(put(ncid, 0, buffer));
    buffer_free(buffer);
    OK(nc_close(ncid));
}

/* The values as stored, which every stock version reads correctly. */
STEP(save_values)
{
    double values[COUNT] = {0};
    OK(nc_open("a.nc", NC_NOWRITE, &ncid));
    OK(nc_get_var(ncid, 0, values));
    OK(nc_close(ncid));
    write_file("values", values, sizeof values);
}

static void read_with_stock(void *values, size_t size)
{
    WITHOUT_SHIM(save_values, "");
    char *saved = read_file("values", NULL);
    memcpy(values, saved, size);
    free(saved);
}

#define EACH_LAYOUT(layout) \
    for (int layout = NC_CHUNKED; layout <= NC_COMPACT; layout++)

TEST(a_quantized_variable_read_as_another_type_stays_in_its_buffer)
{
    EACH_LAYOUT(layout) {
        double values[COUNT] = {1.2345, 22.345, 33.456, 104.56};
        create_vector(NC_DOUBLE, layout);
        OK(nc_def_var_quantize(ncid, 0, NC_QUANTIZE_BITGROOM, 3));
        put_and_close(nc_put_var, values, sizeof values);
        read_with_stock(values, sizeof values);

        float reals[4 * COUNT] = {0};
        short integers[8 * COUNT] = {0};
        float *real_buffer = buffer_from(reals, sizeof reals);
        short *integer_buffer = buffer_from(integers, sizeof integers);
        OK(nc_open("a.nc", NC_HDF5GDS, &ncid));
        OK(nc_get_var_float(ncid, 0, real_buffer));
        OK(nc_get_var_short(ncid, 0, integer_buffer));
        OK(nc_close(ncid));
        buffer_read(reals, real_buffer, sizeof reals);
        buffer_read(integers, integer_buffer, sizeof integers);
        for (size_t i = 0; i < LENGTH(reals); i++)
            CHECK(reals[i] == (i < COUNT ? (float)values[i] : 0));
        for (size_t i = 0; i < LENGTH(integers); i++)
            CHECK_EQ(integers[i], i < COUNT ? (short)values[i] : 0);
        buffer_free(real_buffer);
        buffer_free(integer_buffer);
    }
}

TEST(a_big_endian_variable_can_be_written_after_reopening)
{
    EACH_LAYOUT(layout) {
        const int values[COUNT] = {1, 2, 0x01020304, -5};
        create_vector(NC_INT, layout);
        OK(nc_def_var_endian(ncid, 0, NC_ENDIAN_BIG));
        OK(nc_close(ncid));
        OK(nc_open("a.nc", NC_WRITE | NC_HDF5GDS, &ncid));
        put_and_close(nc_put_var, values, sizeof values);

        int stored[COUNT];
        read_with_stock(stored, sizeof stored);
        CHECK_BYTES(stored, values, sizeof values);
    }
}

TEST(quantizing_leaves_nan_and_negative_zero_alone)
{
    EACH_LAYOUT(layout) {
        for (int mode = NC_QUANTIZE_BITGROOM; mode <= NC_QUANTIZE_BITROUND; mode++) {
            const float values[COUNT] = {nanf("0x3fffff"), -0.0f, -0.0f, NAN};
            create_vector(NC_FLOAT, layout);
            OK(nc_def_var_quantize(ncid, 0, mode, 3));
            put_and_close(nc_put_var, values, sizeof values);

            float stored[COUNT];
            read_with_stock(stored, sizeof stored);
            CHECK_BYTES(stored, values, sizeof values);
        }
    }
}

static const char *const precision_attributes[] = {
    [NC_QUANTIZE_BITGROOM] = "_QuantizeBitGroomNumberOfSignificantDigits",
    [NC_QUANTIZE_GRANULARBR] = "_QuantizeGranularBitRoundNumberOfSignificantDigits",
    [NC_QUANTIZE_BITROUND] = "_QuantizeBitRoundNumberOfSignificantBits",
};

/* Leaves a quantized vector open. Where this libnetcdf refuses the precision, the file gets it as
 * from another writer. */
static void create_quantized(nc_type type, int layout, int mode, int precision)
{
    create_vector(type, layout);
    if (nc_def_var_quantize(ncid, 0, mode, precision) == NC_NOERR)
        return;
    OK(nc_close(ncid));
    hid_t file = H5Fopen("a.nc", H5F_ACC_RDWR, H5P_DEFAULT);
    hid_t dataset = H5Dopen2(file, "v", H5P_DEFAULT);
    hid_t space = H5Screate_simple(1, (hsize_t[]){1}, NULL);
    hid_t attribute = H5Acreate2(dataset, precision_attributes[mode], H5T_NATIVE_INT, space,
                                 H5P_DEFAULT, H5P_DEFAULT);
    CHECK(H5Awrite(attribute, H5T_NATIVE_INT, &precision) >= 0);
    CHECK(H5Aclose(attribute) >= 0 && H5Sclose(space) >= 0 && H5Dclose(dataset) >= 0);
    CHECK(H5Fclose(file) >= 0);

    int found_mode, found_precision;
    OK(nc_open("a.nc", NC_WRITE | NC_HDF5GDS, &ncid));
    OK(nc_inq_var_quantize(ncid, 0, &found_mode, &found_precision));
    CHECK_EQ(found_mode, mode);
    CHECK_EQ(found_precision, precision);
}

TEST(a_precision_that_needs_the_whole_mantissa_keeps_the_values)
{
    const struct {
        nc_type type;
        int mode, precision;
    } cases[] = {
        {NC_FLOAT, NC_QUANTIZE_BITGROOM, 7},     {NC_FLOAT, NC_QUANTIZE_BITGROOM, -1},
        {NC_FLOAT, NC_QUANTIZE_GRANULARBR, 7},   {NC_FLOAT, NC_QUANTIZE_GRANULARBR, 15},
        {NC_FLOAT, NC_QUANTIZE_BITROUND, 23},    {NC_FLOAT, NC_QUANTIZE_BITROUND, 24},
        {NC_DOUBLE, NC_QUANTIZE_BITGROOM, 16},   {NC_DOUBLE, NC_QUANTIZE_GRANULARBR, 16},
        {NC_DOUBLE, NC_QUANTIZE_BITROUND, 52},   {NC_DOUBLE, NC_QUANTIZE_BITROUND, 53},
    };
    /* Granular BitRound needs the most bits for values just below a power of ten. */
    const double doubles[COUNT] = {9.7654321e-4, -9.8765432e-4, 9.999123, -9.87654321e9};
    const float floats[COUNT] = {9.7656321e-4f, -9.8765432e-4f, 9.999123f, -9.87654321e9f};
    EACH_LAYOUT(layout) {
        for (size_t i = 0; i < LENGTH(cases); i++) {
            bool single = cases[i].type == NC_FLOAT;
            const void *values = single ? (const void *)floats : doubles;
            size_t size = single ? sizeof floats : sizeof doubles;
            remove("report.jsonl");
            create_quantized(cases[i].type, layout, cases[i].mode, cases[i].precision);
            put_and_close(nc_put_var, values, size);

            double stored[COUNT];
            read_with_stock(stored, size);
            if (memcmp(stored, values, size) != 0)
                FAIL("case %zu changes the values in layout %d", i, layout);
            /* A compact variable is left to libnetcdf. */
            if (layout == NC_COMPACT)
                CHECK(report_has_note("a.nc", "/v", ""));
            else
                CHECK_EQ(report_pipeline("a.nc", "/v", "written"), size);
        }
    }
}

TEST(granular_bitround_keeps_infinities)
{
    EACH_LAYOUT(layout) {
        const float values[COUNT] = {INFINITY, INFINITY, -INFINITY, -INFINITY};
        create_quantized(NC_FLOAT, layout, NC_QUANTIZE_GRANULARBR, 3);
        put_and_close(nc_put_var, values, sizeof values);

        float stored[COUNT];
        read_with_stock(stored, sizeof stored);
        CHECK_BYTES(stored, values, sizeof values);
    }
}

static int put_doubles(int file, int varid, const void *values)
{
    return nc_put_var_double(file, varid, values);
}

TEST(reals_above_2_to_the_63_fit_in_uint64)
{
    EACH_LAYOUT(layout) {
        const double values[COUNT] = {1, 0x1p63, 1e19, 0x1.fp63};
        create_vector(NC_UINT64, layout);
        put_and_close(put_doubles, values, sizeof values);

        uint64_t stored[COUNT];
        read_with_stock(stored, sizeof stored);
        for (int i = 0; i < COUNT; i++)
            CHECK(stored[i] == (uint64_t)values[i]);
    }
}
