/* The helpers that other tests trust do tell right from wrong. */
#include "support.h"

static void write_sample(const char *path, int last_value, int level, const char *label)
{
    int ncid, group, dimid, varid;
    OK(nc_create(path, NC_NETCDF4, &ncid));
    OK(nc_def_grp(ncid, "inner", &group));
    OK(nc_def_dim(group, "x", 3, &dimid));
    OK(nc_def_var(group, "v", NC_INT, 1, &dimid, &varid));
    OK(nc_def_var_deflate(group, varid, 0, 1, level));
    OK(nc_put_att_string(group, varid, "label", 1, &label));
    OK(nc_put_var_int(group, varid, (int[]){1, 2, last_value}));
    OK(nc_close(ncid));
}

TEST(same_files_sees_values_filters_and_attributes)
{
    write_sample("a.nc", 3, 1, "one");
    write_sample("same.nc", 3, 1, "one");
    write_sample("value.nc", 4, 1, "one");
    write_sample("level.nc", 3, 2, "one");
    write_sample("label.nc", 3, 1, "two");
    CHECK(same_files("a.nc", "same.nc"));
    CHECK(!same_files("a.nc", "value.nc"));
    CHECK(!same_files("a.nc", "level.nc"));
    CHECK(!same_files("a.nc", "label.nc"));
}

TEST(the_report_is_summed_by_file_and_variable)
{
    const char *lines =
        "{\"path\": \"a.nc\", \"driver\": \"gds\", \"variables\": [{\"name\": \"/t\", \"notes\": "
        "[\"a \\\"]\", \"slow\"], \"read\": {\"host\": 3}}, {\"name\": \"/u\", \"notes\": [], "
        "\"read\": {\"host\": 20}}]}\n"
        "{\"variables\":[{\"read\":{\"host\":100},\"notes\":[],\"name\":\"/t\"}],"
        "\"path\":\"b.nc\",\"driver\":\"stock\"}\n";
    write_file("report.jsonl", lines, strlen(lines));
    CHECK_EQ(report_bytes("a.nc", "/t", "read", "host"), 3);
    CHECK_EQ(report_bytes("a.nc", NULL, "read", "host"), 23);
    CHECK_EQ(report_bytes(NULL, "/t", "read", "host"), 103);
    CHECK(strcmp(report_driver("a.nc"), "gds") == 0);
    CHECK(report_has_note("a.nc", "/t", "slow"));
    CHECK(!report_has_note("a.nc", "/u", ""));
}

STEP(fail_if_asked)
{
    CHECK(strcmp(arg, "fail") != 0);
}

TEST(a_failed_step_is_noticed)
{
    WITHOUT_SHIM(fail_if_asked, "pass");
    CHECK_EQ(run_step(STOCK, "fail_if_asked", "fail"), 1);
}
