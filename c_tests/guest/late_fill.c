/* Quantizing leaves a variable's fill value alone: the one that it has at the time of the put. */
#include "transcript.h"

static const float EARLY_FILL = -888.321f, LATE_FILL = -999.123f;
static const float values[] = {-888.321f, -999.123f, NC_FILL_FLOAT, 1.2345678f};

/* One variable for each way to quantize. Each has two records, and a chunk for each. */
static const int methods[] = {NC_QUANTIZE_BITGROOM, NC_QUANTIZE_GRANULARBR, NC_QUANTIZE_BITROUND};
#define EACH_VARIABLE(varid) for (int varid = 0; varid < (int)LENGTH(methods); varid++)

static int create(bool with_early_fill)
{
    int ncid, dimids[2];
    OK(nc_create("a.nc", NC_NETCDF4 | gds_flag(), &ncid));
    OK(nc_def_dim(ncid, "y", 2, &dimids[0]));
    OK(nc_def_dim(ncid, "x", LENGTH(values), &dimids[1]));
    EACH_VARIABLE(varid) {
        OK(nc_def_var(ncid, text("v%d", varid), NC_FLOAT, 2, dimids, NULL));
        OK(nc_def_var_chunking(ncid, varid, NC_CHUNKED, SIZES(1, LENGTH(values))));
        OK(nc_def_var_quantize(ncid, varid, methods[varid], 2));
        if (with_early_fill)
            OK(nc_def_var_fill(ncid, varid, NC_FILL, &EARLY_FILL));
    }
    return ncid;
}

static void get_every_variable(int ncid)
{
    EACH_VARIABLE(varid)
        OK(get_all(ncid, text("/v%d", varid)));
}

static void put_record(int ncid, size_t record)
{
    float *buffer = buffer_from(values, sizeof values);
    EACH_VARIABLE(varid)
        OK(nc_put_vara_float(ncid, varid, SIZES(record, 0), SIZES(1, LENGTH(values)), buffer));
    buffer_free(buffer);
    get_every_variable(ncid);
}

/* libnetcdf refuses some of these at some times. Then the old fill value must stay in force. */
static void change_fill(int ncid, const char *how)
{
    EACH_VARIABLE(varid) {
        if (strcmp(how, "delete") == 0)
            SAY_STATUS(nc_del_att(ncid, varid, "_FillValue"));
        else if (strcmp(how, "define") == 0)
            SAY_STATUS(nc_def_var_fill(ncid, varid, NC_FILL, &LATE_FILL));
        else
            SAY_STATUS(nc_put_att_float(ncid, varid, "_FillValue", NC_FLOAT, 1, &LATE_FILL));
    }
}

STEP(change_it_before_any_data)
{
    int ncid = create(strcmp(arg, "add") != 0);
    change_fill(ncid, arg);
    put_record(ncid, 0);
    OK(nc_close(ncid));
}

STEP(change_it_after_a_get)
{
    int ncid = create(strcmp(arg, "add") != 0);
    get_every_variable(ncid);
    change_fill(ncid, arg);
    put_record(ncid, 0);
    OK(nc_close(ncid));
}

STEP(change_it_between_puts)
{
    int ncid = create(strcmp(arg, "add") != 0);
    put_record(ncid, 0);
    change_fill(ncid, arg);
    put_record(ncid, 1);
    OK(nc_close(ncid));
}

static void at_every_time(const char *how)
{
    const char *steps[] = {"change_it_before_any_data", "change_it_after_a_get",
                           "change_it_between_puts"};
    for (size_t i = 0; i < LENGTH(steps); i++) {
        same_as_stock(steps[i], how);
        EACH_VARIABLE(varid)
            check_in_pipeline("a.nc", text("/v%d", varid));
    }
}

TEST(a_fill_value_that_is_added_late_is_not_quantized)
{
    at_every_time("add");
}

TEST(a_fill_value_that_replaces_another_is_not_quantized)
{
    at_every_time("replace");
}

TEST(a_fill_value_from_nc_def_var_fill_is_not_quantized)
{
    at_every_time("define");
}

TEST(a_deleted_fill_value_is_treated_as_by_stock)
{
    at_every_time("delete");
}

/* Replacing the fill value in data mode makes libnetcdf recreate the dataset at the next sync. */
STEP(put_again_after_the_dataset_is_recreated)
{
    int ncid, time, varid;
    OK(nc_create("a.nc", NC_NETCDF4 | gds_flag(), &ncid));
    OK(nc_def_dim(ncid, "time", NC_UNLIMITED, &time));
    OK(nc_def_var(ncid, "v", NC_FLOAT, 1, &time, &varid));
    OK(nc_def_var_fill(ncid, varid, NC_FILL, &EARLY_FILL));
    OK(get_all(ncid, "/v"));
    OK(nc_put_att_float(ncid, varid, "_FillValue", NC_FLOAT, 1, &LATE_FILL));
    OK(put(ncid, "/v", 0, 8, 100));
    OK(nc_sync(ncid));
    OK(put(ncid, "/v", 0, 2, 200));
    OK(put(ncid, "/v", 2, 6, 300));
    OK(nc_close(ncid));
}

TEST(a_recreated_dataset_grows_again)
{
    SAME_AS_STOCK(put_again_after_the_dataset_is_recreated, "");
}

/* netCDF 4.9.0 falls back into define mode as it creates a quantized variable. It makes several
 * calls of a mapped get, and the second one leaves that mode again. */
STEP(start_with_a_mapped_get)
{
    int ncid = create(true);
    float *buffer = buffer_new(2 * sizeof values);
    const ptrdiff_t transposed[] = {1, 2};
    OK(nc_get_varm_float(ncid, 0, SIZES(0, 0), SIZES(2, LENGTH(values)), NULL, transposed, buffer));
    buffer_free(buffer);
    SAY_STATUS(nc_enddef(ncid));
    OK(nc_close(ncid));
}

TEST(a_mapped_get_ends_define_mode_as_with_stock)
{
    SAME_AS_STOCK(start_with_a_mapped_get, "");
}
