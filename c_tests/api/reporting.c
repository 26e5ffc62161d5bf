/* NCGDS_REPORT says which path each variable took, and why. */
#include "support.h"

#include <unistd.h>

static const struct layout layout = {1000, .deflate = 1};

static void write_one_record(const char *path, const char *variable)
{
    int ncid;
    OK(nc_create(path, GDS, &ncid));
    OK(series_put(series_define(ncid, variable, layout), 0));
    OK(nc_close(ncid));
}

/* Has Python's strict parser read the report into `lines`, and checks an expression. */
static bool report_satisfies(const char *expression)
{
    const char *script = text("import json\n"
                              "report = open('report.jsonl', encoding='utf-8')\n"
                              "lines = [json.loads(line) for line in report]\n"
                              "assert %s, lines",
                              expression);
    return run_command(STOCK, (const char *[]){"python3", "-c", script, NULL}) == 0;
}

TEST(counts_are_bytes_of_the_callers_buffers)
{
    int ncid, group;
    OK(nc_create("a.nc", GDS, &ncid));
    OK(nc_def_grp(ncid, "inner", &group));
    series_define(ncid, "untouched", layout);
    int varid = series_define(group, "ta", layout).varid;
    static double doubles[1000];
    short shorts[10];
    OK(nc_put_vara_double(group, varid, SIZES(0, 0), SIZES(1, 1000), doubles));
    OK(nc_get_vars_short(group, varid, SIZES(0, 0), SIZES(1, 10), STRIDES(1, 7), shorts));
    RETURNS(nc_put_vara_double(group, varid, SIZES(0, 1), SIZES(1, 1000), doubles), NC_EEDGE);
    CHECK(access("report.jsonl", F_OK) != 0 || !*report_driver("a.nc"));
    OK(nc_close(ncid));
    CHECK(report_satisfies(
        "[(l['path'], l['driver'], v['name'], v['notes'], "
        "  [v[d][r] for d in ('written', 'read') for r in ('cufile', 'staged', 'host', 'stock')]) "
        " for l in lines for v in l['variables']] "
        "== [('a.nc', 'gds', '/inner/ta', [], [0, 0, 8000, 0, 0, 0, 20, 0])]"));
}

TEST(each_close_appends_a_line)
{
    write_one_record("a.nc", "ta");
    write_one_record("b.nc", "ta");
    OK(nc_close(series_open("a.nc", NC_NOWRITE).ncid));
    CHECK(report_satisfies("[(l['path'], l['driver']) for l in lines] == "
                           "[('a.nc', 'gds'), ('b.nc', 'gds'), ('a.nc', 'stock')]"));
}

TEST(a_note_says_why_strings_were_left_to_stock)
{
    int ncid, dimid, varid;
    OK(nc_create("a.nc", GDS, &ncid));
    OK(nc_def_dim(ncid, "x", NC_UNLIMITED, &dimid));
    OK(nc_def_var(ncid, "names", NC_STRING, 1, &dimid, &varid));
    OK(nc_put_vara_string(ncid, varid, SIZES(0), SIZES(2), (const char *[]){"one", "two"}));
    OK(nc_close(ncid));
    CHECK_EQ(report_bytes("a.nc", "/names", "written", "stock"), 2 * sizeof(char *));
    CHECK(report_has_note("a.nc", "/names", "string"));
}

TEST(stderr_gets_a_table)
{
    setenv("NCGDS_REPORT", "stderr", 1);
    capture_stderr();
    write_one_record("a.nc", "ta");
    const char *table = captured_stderr();
    if (!strstr(table, "a.nc") || !strstr(table, "/ta") || !strstr(table, "host"))
        FAIL("the table is: %s", table);
    CHECK(access("stderr", F_OK) != 0);
}

TEST(nothing_is_printed_unless_asked_for)
{
    unsetenv("NCGDS_REPORT");
    capture_stderr();
    write_one_record("a.nc", "ta");
    CHECK_EQ(strlen(captured_stderr()), 0);
    CHECK(access("report.jsonl", F_OK) != 0);
}

TEST(a_report_that_cannot_be_written_costs_no_data)
{
    setenv("NCGDS_REPORT", "missing/report.jsonl", 1);
    capture_stderr();
    write_one_record("a.nc", "ta");
    CHECK(strstr(captured_stderr(), "missing/report.jsonl"));
    CHECK(stock_reads_series("a.nc", 1));
}

#define HOSTILE_PATH "a\"b\n\033[2J\xff\xc3\xa9.nc"
#define HOSTILE_NAME "q\"\\\xc3\xa9\xe2\x80\xa8z"

TEST(hostile_names_stay_text_in_the_json)
{
    write_one_record(HOSTILE_PATH, HOSTILE_NAME);
    CHECK(report_satisfies("len(lines) == 1 and lines[0]['path'].startswith('a\"b') and "
                           "lines[0]['path'].endswith('\\xe9.nc') and "
                           "lines[0]['variables'][0]['name'].startswith('/q\"\\\\\\xe9')"));
}

static void check_printable(const char *message)
{
    CHECK(strstr(message, "\xc3\xa9.nc"));
    CHECK(!strpbrk(message, "\033\xff") && !strstr(message, "b\n"));
}

TEST(hostile_names_stay_text_on_stderr)
{
    setenv("NCGDS_REPORT", "stderr", 1);
    capture_stderr();
    write_one_record(HOSTILE_PATH, HOSTILE_NAME);
    check_printable(captured_stderr());

    int ncid;
    setenv("NCGDS_THREADS", HOSTILE_PATH, 1);
    capture_stderr();
    RETURNS(nc_create("a.nc", GDS, &ncid), NC_EINVAL);
    check_printable(captured_stderr());
}
