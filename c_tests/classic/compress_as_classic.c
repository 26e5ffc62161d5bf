/* NCGDS_COMPRESS: a program that has asked for a classic file gets the statuses, names, ids and
 * values that stock gives it on one, though the file is netCDF-4. */
#include "model.h"
#include "twins.h"

#include <unistd.h>

static void observe_variable(int ncid, int varid)
{
    char name[NC_MAX_NAME + 1];
    int rank, dims[2], attributes;
    size_t values = 1, length;
    OK(nc_inq_var(ncid, varid, name, NULL, &rank, dims, &attributes));
    for (int axis = 0; axis < rank; axis++) {
        OK(nc_inq_dimlen(ncid, dims[axis], &length));
        observe("%s has dimension %d", name, dims[axis]);
        values *= length;
    }
    double *found = calloc(values + 1, sizeof *found), fill = 0;
    OK(nc_get_var_double(ncid, varid, found));
    int has_fill = nc_get_att_double(ncid, varid, "_FillValue", &fill);
    observe("variable %d is %s, with %d attributes", varid, name, attributes);
    observe("its _FillValue is %g (status %d)", fill, has_fill);
    observe("its values run from %g to %g (%llx)", found[0], found[values ? values - 1 : 0],
            checksum(found, values * sizeof *found));
    free(found);
}

static void observe_file(int ncid)
{
    int dimensions, variables, attributes, unlimited;
    OK(nc_inq(ncid, &dimensions, &variables, &attributes, &unlimited));
    observe("%d attributes; dimension %d is unlimited", attributes, unlimited);
    for (int dimid = 0; dimid < dimensions; dimid++) {
        char name[NC_MAX_NAME + 1];
        size_t length;
        OK(nc_inq_dim(ncid, dimid, name, &length));
        observe("dimension %d is %s(%zu)", dimid, name, length);
    }
    for (int varid = 0; varid < variables; varid++)
        observe_variable(ncid, varid);
}

static void observe_reopened(void)
{
    int ncid = model_open(own_file(), NC_NOWRITE);
    observe_file(ncid);
    OK(nc_close(ncid));
}

static void observe_and_close(int ncid)
{
    observe_file(ncid);
    OK(nc_close(ncid));
    observe_reopened();
}

STEP(find_the_same_in_both_files)
{
    write_file("stock.log", "", 0);
    for (int is_ours = 0; is_ours < 2; is_ours++) {
        int ncid = model_open(is_ours ? "ours.nc" : "stock.nc", NC_NOWRITE), format;
        OK(nc_inq_format(ncid, &format));
        CHECK_EQ(format == NC_FORMAT_NETCDF4 || format == NC_FORMAT_NETCDF4_CLASSIC, is_ours);
        observe_file(ncid);
        CHECK_EQ(rename("stock.log", is_ours ? "of_ours.log" : "of_stock.log"), 0);
    }
    CHECK_EQ(run_command(STOCK, (const char *[]){"diff", "of_stock.log", "of_ours.log", NULL}), 0);
}

/* Plays a step for CDF-2, which becomes the classic model, and for CDF-5, which does not. The
 * step's `arg` starts with the mode. */
static void play(const char *step, const char *variant)
{
    setenv("NCGDS_COMPRESS", "*", 1);
    const int modes[] = {NC_64BIT_OFFSET, NC_64BIT_DATA};
    for (size_t i = 0; i < LENGTH(modes); i++) {
        run_twins(step, text("%d %s", modes[i], variant), 0);
        CHECK(report_pipeline("ours.nc", NULL, "written") > 0);
        WITHOUT_SHIM(find_the_same_in_both_files, "");
    }
}
#define AS_ON_A_CLASSIC_FILE(step, variant) ((void)step, play(#step, variant))

/* Gives a file in data mode that has a field of land and one record. */
static int start(const char *arg)
{
    int ncid = model_create(own_file(), atoi(arg));
    OK(model_put(ncid, LAND, 0));
    OK(model_put(ncid, TIME, 0));
    OK(model_put(ncid, TA, 0));
    if (strstr(arg, "reopened")) {
        OK(nc_close(ncid));
        ncid = model_open(own_file(), NC_WRITE);
    }
    return ncid;
}

/* Fill */

STEP(set_fill_values_late)
{
    int ncid = start(arg);
    OK(nc_redef(ncid));
    for (int varid = OROGRAPHY; varid <= HUS; varid++)
        if (varid != TIME)
            OK(nc_put_att_float(ncid, varid, "_FillValue", NC_FLOAT, 1, &(float){-2}));
    OK(nc_enddef(ncid));
    OK(model_put(ncid, TA, 2));
    OK(nc_put_att_float(ncid, HUS, "_FillValue", NC_FLOAT, 1, &(float){-3}));
    OK(model_put(ncid, TIME, 3));
    OK(nc_redef(ncid));
    OK(nc_del_att(ncid, TA, "_FillValue"));
    OK(nc_enddef(ncid));
    OK(nc_put_var1_float(ncid, HUS, SIZES(4, 9), &(float){1}));
    observe_and_close(ncid);
}

TEST(a_late_fill_value_applies_to_later_records_only)
{
    AS_ON_A_CLASSIC_FILE(set_fill_values_late, "");
    AS_ON_A_CLASSIC_FILE(set_fill_values_late, "reopened");
}

STEP(delete_a_new_fill_value_and_close)
{
    int ncid = start(arg), varid;
    OK(nc_redef(ncid));
    if (strstr(arg, "unfilled"))
        OK(nc_set_fill(ncid, NC_NOFILL, NULL));
    OK(nc_def_var(ncid, "ice", NC_FLOAT, 1, (int[]){1}, &varid));
    OK(nc_def_var_fill(ncid, varid, NC_FILL, &(float){7}));
    OK(nc_del_att(ncid, varid, "_FillValue"));
    OK(nc_close(ncid));
}

TEST(a_close_in_define_mode_fills_as_nc_enddef_would)
{
    AS_ON_A_CLASSIC_FILE(delete_a_new_fill_value_and_close, "");
    AS_ON_A_CLASSIC_FILE(delete_a_new_fill_value_and_close, "in an unfilled file");
}

STEP(get_records_into_one_element)
{
    int ncid = start(arg);
    float found[2] = {0};
    OK(model_put(ncid, TIME, 2));
    OK(nc_get_varm_float(ncid, TA, SIZES(0, 0), SIZES(3, 2), NULL, STRIDES(0, 1), found));
    CHECK(found[0] == NC_FILL_FLOAT && found[1] == NC_FILL_FLOAT);
    double wider[2] = {0};
    OK(nc_get_varm_double(ncid, TA, SIZES(0, 0), SIZES(3, 2), NULL, STRIDES(0, 1), wider));
    CHECK(wider[0] == NC_FILL_FLOAT && wider[1] == NC_FILL_FLOAT);
    short narrower[2];
    CHECK_EQ(nc_get_varm_short(ncid, TA, SIZES(0, 0), SIZES(3, 2), NULL, STRIDES(0, 1), narrower),
             NC_ERANGE);
    observe_and_close(ncid);
}

TEST(an_element_that_a_map_names_twice_gets_the_last_value_even_if_that_is_fill)
{
    AS_ON_A_CLASSIC_FILE(get_records_into_one_element, "");
}

STEP(remove_rewritten_attributes)
{
    int ncid = start(arg);
    const int owners[] = {NC_GLOBAL, TA};
    for (int pass = 0; pass < 2; pass++) {
        OK(nc_redef(ncid));
        for (size_t i = 0; i < LENGTH(owners); i++) {
            OK(nc_put_att_text(ncid, owners[i], "deleted", 1, pass ? "b" : "a"));
            OK(nc_put_att_text(ncid, owners[i], "renamed", 1, pass ? "b" : "a"));
            if (pass == 1) {
                OK(nc_del_att(ncid, owners[i], "deleted"));
                OK(nc_rename_att(ncid, owners[i], "renamed", "new"));
            }
        }
        OK(nc_enddef(ncid));
    }
    OK(nc_put_att_text(ncid, NC_GLOBAL, "new", 1, "c"));
    OK(nc_rename_att(ncid, NC_GLOBAL, "new", "end"));
    observe_and_close(ncid);
}

TEST(an_attribute_that_is_rewritten_and_then_deleted_or_renamed_does_not_come_back)
{
    AS_ON_A_CLASSIC_FILE(remove_rewritten_attributes, "");
    AS_ON_A_CLASSIC_FILE(remove_rewritten_attributes, "reopened");
}

STEP(swap_empty_text_and_one_character)
{
    int ncid = start(arg);
    for (size_t pass = 0; pass < 2; pass++) {
        OK(nc_redef(ncid));
        OK(nc_put_att_text(ncid, NC_GLOBAL, "grown", pass, "x"));
        OK(nc_put_att_text(ncid, TA, "emptied", 1 - pass, "x"));
        OK(nc_put_att_text(ncid, TA, "emptied_late", 1, "x"));
        OK(nc_enddef(ncid));
    }
    OK(nc_sync(ncid));
    OK(nc_put_att_text(ncid, TA, "emptied_late", 0, ""));
    if (strstr(arg, "aborted")) {
        OK(nc_redef(ncid));
        OK(nc_abort(ncid));
        OK(nc_inq_attid(ncid = model_open(own_file(), NC_NOWRITE), TA, "emptied_late", &(int){0}));
        observe_and_close(ncid);
        return;
    }
    OK(nc_close(ncid));
    size_t lengths[3];
    ncid = model_open(own_file(), NC_NOWRITE);
    OK(nc_inq_attlen(ncid, NC_GLOBAL, "grown", &lengths[0]));
    OK(nc_inq_attlen(ncid, TA, "emptied", &lengths[1]));
    OK(nc_inq_attlen(ncid, TA, "emptied_late", &lengths[2]));
    CHECK_BYTES(lengths, SIZES(1, 0, 0), sizeof lengths);
    observe_and_close(ncid);
}

TEST(empty_text_and_one_character_can_replace_each_other)
{
    AS_ON_A_CLASSIC_FILE(swap_empty_text_and_one_character, "");
    AS_ON_A_CLASSIC_FILE(swap_empty_text_and_one_character, "aborted");
}

STEP(add_a_fill_value_in_data_mode)
{
    int ncid = start(arg);
    /* docs/compress.md allows a wrong call another error than a classic file's. */
    CHECK(nc_put_att_float(ncid, HUS, "_FillValue", NC_FLOAT, 1, &(float){-1}) != NC_NOERR);
    observe_and_close(ncid);
}

TEST(a_new_fill_value_needs_define_mode)
{
    AS_ON_A_CLASSIC_FILE(add_a_fill_value_in_data_mode, "");
}

/* Every value is put in the end, since a classic file has no defined ones elsewhere. */
STEP(write_without_fill)
{
    int ncid = model_define(own_file(), atoi(arg)), old;
    OK(nc_set_fill(ncid, NC_NOFILL, &old));
    CHECK_EQ(old, NC_FILL);
    OK(nc_enddef(ncid));
    OK(model_put(ncid, OROGRAPHY, 0));
    OK(model_put(ncid, LAND, 0));
    OK(model_put(ncid, TIME, 1));
    /* The record exists for every variable, though only one has reached it. */
    OBSERVE(nc_get_var1_float(ncid, HUS, SIZES(1, 0), &(float){0}));
    OK(model_put_record(ncid, 1));
    OK(model_put_record(ncid, 0));
    OK(nc_set_fill(ncid, NC_FILL, &old));
    CHECK_EQ(old, NC_NOFILL);
    OK(model_put(ncid, TA, 3));
    OBSERVE(nc_set_fill(ncid, 12345, &old));
    observe_and_close(ncid);
}

TEST(nc_nofill_can_be_set_and_taken_back)
{
    AS_ON_A_CLASSIC_FILE(write_without_fill, "");
}

/* Renames */

STEP(rename_time)
{
    int ncid = start(arg);
    OK(nc_redef(ncid));
    if (strstr(arg, "dimension first"))
        OK(nc_rename_dim(ncid, 0, "valid_time"));
    OK(nc_rename_var(ncid, TIME, "valid_time"));
    if (strstr(arg, "variable first"))
        OK(nc_rename_dim(ncid, 0, "valid_time"));
    OK(nc_enddef(ncid));
    OK(model_put_record(ncid, 1));
    observe_and_close(ncid);
}

TEST(a_dimension_and_its_coordinate_variable_are_renamed)
{
    AS_ON_A_CLASSIC_FILE(rename_time, "dimension first");
    AS_ON_A_CLASSIC_FILE(rename_time, "variable first, reopened");
    AS_ON_A_CLASSIC_FILE(rename_time, "only the variable");
}

/* In data mode, a classic file takes a name that is no longer than the old one. */
STEP(make_land_a_coordinate)
{
    int ncid = start(arg);
    if (strstr(arg, "variable")) {
        OK(nc_rename_var(ncid, LAND, "x"));
    } else {
        OK(nc_redef(ncid));
        OK(nc_rename_dim(ncid, 1, "land"));
        OK(nc_enddef(ncid));
    }
    OK(model_put(ncid, HUS, 0));
    observe_and_close(ncid);
}

TEST(a_rename_makes_a_coordinate_variable)
{
    AS_ON_A_CLASSIC_FILE(make_land_a_coordinate, "variable");
    AS_ON_A_CLASSIC_FILE(make_land_a_coordinate, "dimension, reopened");
}

/* nc_abort */

STEP(abort_later)
{
    int ncid = start(arg), varid;
    if (strstr(arg, "redefinition")) {
        /* Without this, a classic file would lose its count of records too. */
        OK(nc_sync(ncid));
        OK(nc_redef(ncid));
        OK(nc_def_var(ncid, "ua", NC_FLOAT, 2, (int[]){0, 1}, &varid));
        OK(nc_put_att_text(ncid, NC_GLOBAL, "title", 7, "aborted"));
        CHECK_EQ(nc_del_att(ncid, NC_GLOBAL, "absent"), NC_ENOTATT);
        OK(nc_put_att_text(ncid, varid, "units", 3, "m/s"));
        OK(nc_del_att(ncid, varid, "units"));
    }
    OK(nc_abort(ncid));
    observe_reopened();
}

TEST(an_abort_keeps_the_values_and_takes_back_a_redefinition)
{
    AS_ON_A_CLASSIC_FILE(abort_later, "in data mode");
    AS_ON_A_CLASSIC_FILE(abort_later, "in a redefinition");
}

TEST(an_abort_loses_no_attribute_that_was_renamed)
{
    setenv("NCGDS_COMPRESS", "*", 1);
    int ncid = model_define("a.nc", NC_CLOBBER), attributes;
    OK(nc_put_att_text(ncid, TA, "unit", 1, "K"));
    OK(nc_enddef(ncid));
    OK(nc_redef(ncid));
    OK(nc_rename_att(ncid, TA, "unit", "units"));
    OK(nc_abort(ncid));
    OK(nc_inq_varnatts(model_open("a.nc", NC_NOWRITE), TA, &attributes));
    CHECK_EQ(attributes, 1);
}

TEST(an_abort_of_a_new_file_deletes_it)
{
    setenv("NCGDS_COMPRESS", "*", 1);
    OK(nc_abort(model_define("a.nc", NC_CLOBBER)));
    OK(nc_abort(model_define("b.nc", NC_64BIT_DATA)));
    CHECK(access("a.nc", F_OK) != 0 && access("b.nc", F_OK) != 0);
}
