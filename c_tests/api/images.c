/* Read-only netCDF-4 files that are in memory: nc_open_mem, nc_open_memio and NC_DISKLESS. */
#include "support.h"

#include <hdf5.h>
#include <netcdf_mem.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

enum { RECORDS = 12, WIDTH = 16 << 10, RECORD_BYTES = WIDTH * sizeof(float) };
static const struct layout deflated = {.width = WIDTH, .deflate = 1};

static void write_series(const char *path, struct layout layout, size_t first, size_t step)
{
    struct series series = series_create(path, NC_NETCDF4, layout);
    for (size_t record = first; record < RECORDS; record += step)
        OK(series_put(series, record));
    OK(nc_close(series.ncid));
}

/* Read-only bytes that end just before a page that cannot be read. */
struct image {
    char *bytes, *pages;
    size_t size, mapped;
};

static struct image image_of(const void *bytes, size_t size)
{
    size_t page = getpagesize(), room = (size + page - 1) / page * page;
    struct image image = {.size = size, .mapped = room + page};
    image.pages = mmap(NULL, image.mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(image.pages != MAP_FAILED && mprotect(image.pages, room, PROT_READ | PROT_WRITE) == 0);
    image.bytes = memcpy(image.pages + room - size, bytes, size);
    CHECK_EQ(mprotect(image.pages, room, PROT_READ), 0);
    return image;
}

static struct image load(const char *path)
{
    size_t size;
    char *bytes = read_file(path, &size);
    struct image image = image_of(bytes, size);
    free(bytes);
    return image;
}

static struct image whole_series(void)
{
    write_series("a.nc", deflated, 0, 1);
    return load("a.nc");
}

static void take_away(struct image image)
{
    CHECK_EQ(mprotect(image.pages, image.mapped, PROT_NONE), 0);
}

static struct series open_image(const char *name, int mode, struct image image)
{
    struct series series = {.width = WIDTH};
    OK(nc_open_mem(name, mode, image.size, image.bytes, &series.ncid));
    return series;
}

static void read_all(struct series series)
{
    for (size_t record = 0; record < RECORDS; record++)
        CHECK(series_has(series, record));
}

static void read_and_close(struct series series)
{
    read_all(series);
    OK(nc_close(series.ncid));
}

static void expect_decoded(const char *name, long long records)
{
    CHECK(strcmp(report_driver(name), "gds") == 0);
    CHECK_EQ(report_pipeline(name, "/ta", "read"), records * RECORD_BYTES);
    CHECK_EQ(report_bytes(name, "/ta", "read", "stock"), 0);
}

static void expect_left(const char *name, const char *why)
{
    CHECK_EQ(report_bytes(name, "/ta", "read", on_device() ? "staged" : "stock"),
             RECORDS * RECORD_BYTES);
    CHECK(report_has_note(name, "/ta", why));
}

TEST(each_kind_of_open_is_decoded_by_the_pipeline)
{
    struct image image = whole_series();
    size_t descriptors = open_descriptors();
    struct series series = open_image("flagged", NC_HDF5GDS, image);
    CHECK_EQ(open_descriptors(), descriptors);
    CHECK(series_put(series, 0) != NC_NOERR);
    read_and_close(series);
    expect_decoded("flagged", RECORDS);

    setenv("NCGDS_VFD", "gds", 1);
    read_and_close(open_image("by setting", NC_NOWRITE, image));
    expect_decoded("by setting", RECORDS);

    NC_memio lent = {image.size, image.bytes, NC_MEMIO_LOCKED}, back = {0};
    OK(nc_open_memio("lent", NC_NOWRITE, &lent, &series.ncid));
    read_all(series);
    OK(nc_close_memio(series.ncid, &back));
    CHECK(back.memory == image.bytes && back.size == image.size);
    expect_decoded("lent", RECORDS);

    NC_memio given = {image.size, read_file("a.nc", NULL), 0};
    OK(nc_open_memio("given", NC_NOWRITE, &given, &series.ncid));
    read_and_close(series);
    expect_decoded("given", RECORDS);

    write_file("diskless.nc", image.bytes, image.size);
    read_and_close(series_open("diskless.nc", NC_DISKLESS));
    expect_decoded("diskless.nc", RECORDS);
}

TEST(the_rest_is_left_to_libnetcdf_with_a_note)
{
    struct image image = whole_series();
    read_and_close(open_image("not opted in", NC_NOWRITE, image));
    expect_left("not opted in", "has not opted in");

    struct series series = {.width = WIDTH};
    NC_memio given = {image.size, read_file("a.nc", NULL), 0};
    OK(nc_open_memio("writable", NC_WRITE | NC_HDF5GDS, &given, &series.ncid));
    read_and_close(series);
    expect_left("writable", "the file is in memory");

    write_series("plain.nc", (struct layout){.width = WIDTH}, 0, 1);
    read_and_close(open_image("unfiltered", NC_HDF5GDS, load("plain.nc")));
    expect_left("unfiltered", "no filter");

    setenv("NCGDS_VFD", "off", 1);
    read_and_close(open_image("off", NC_HDF5GDS, image));
    expect_left("off", "is off");
}

TEST(a_small_variable_is_left_to_libnetcdf)
{
    int ncid, dimid, varid, values[] = {3, 1, 4}, found[LENGTH(values)];
    OK(nc_create("small.nc", NC_NETCDF4, &ncid));
    OK(nc_def_dim(ncid, "x", LENGTH(values), &dimid));
    OK(nc_def_var(ncid, "v", NC_INT, 1, &dimid, &varid));
    OK(nc_def_var_deflate(ncid, varid, 1, 1, 1));
    OK(nc_put_var_int(ncid, varid, values));
    OK(nc_close(ncid));

    ncid = open_image("small", NC_HDF5GDS, load("small.nc")).ncid;
    OK(nc_get_var_int(ncid, varid, found));
    OK(nc_close(ncid));
    CHECK_BYTES(found, values, sizeof values);
    CHECK_EQ(report_bytes("small", "/v", "read", "stock"), sizeof values);
    CHECK(report_has_note("small", "/v", "under 32 KiB"));
}

TEST(a_diskless_reader_sees_the_diskless_writer_whose_memory_it_shares)
{
    write_series("a.nc", deflated, 0, 1);
    struct series writer = series_open("a.nc", NC_DISKLESS | NC_WRITE | NC_HDF5GDS);
    struct series reader = series_open("a.nc", NC_DISKLESS | NC_HDF5GDS);
    for (float value = 1, found; value < 4; value++) {
        OK(nc_put_var1_float(writer.ncid, writer.varid, SIZES(0, 0), &value));
        OK(nc_get_var1_float(reader.ncid, reader.varid, SIZES(0, 0), &found));
        CHECK(found == value);
    }
    OK(nc_close(reader.ncid));
    OK(nc_close(writer.ncid));
}

TEST(the_image_can_go_at_the_close_while_chunks_are_decoded_ahead)
{
    enum { OPENS = 10, READ = 5 };
    setenv("NCGDS_THREADS", "3", 1);
    write_series("a.nc", deflated, 0, 1);
    for (int i = 0; i < OPENS; i++) {
        struct image image = load("a.nc");
        struct series series = open_image("image", NC_HDF5GDS, image);
        for (size_t record = 0; record < READ; record++)
            CHECK(series_has(series, record));
        OK(i % 2 ? nc_close(series.ncid) : nc_abort(series.ncid));
        take_away(image);
    }
    expect_decoded("image", OPENS * READ);
}

TEST(a_name_does_not_tie_an_image_to_another_or_to_a_file)
{
    write_series("even.nc", deflated, 0, 2);
    write_series("odd.nc", deflated, 1, 2);
    struct series file = series_create("same.nc", GDS, deflated);
    struct series even = open_image("same.nc", NC_HDF5GDS, load("even.nc"));
    struct series odd = open_image("same.nc", NC_HDF5GDS, load("odd.nc"));
    for (size_t record = 0; record < RECORDS - 1; record++) {
        OK(series_put(file, record));
        CHECK_EQ(series_has(even, record), record % 2 == 0);
        CHECK_EQ(series_has(odd, record), record % 2 == 1);
    }
    OK(nc_close(even.ncid));
    CHECK(series_has(odd, RECORDS - 1));
    OK(nc_close(odd.ncid));
    OK(nc_close(file.ncid));
    CHECK(stock_reads_series("same.nc", RECORDS - 1));
    CHECK_EQ(report_pipeline("same.nc", "/ta", "read"), (2 * RECORDS - 1) * RECORD_BYTES);
}

/* Notes the status of the open and of each get, and the values of those that succeed. */
static void transcribe(FILE *to, const char *what, const void *bytes, size_t size)
{
    static float values[WIDTH];
    struct image image = image_of(bytes, size);
    int ncid, status = nc_open_mem("image", gds_flag(), image.size, image.bytes, &ncid);
    fprintf(to, "%s: %d\n", what, status);
    if (status != NC_NOERR)
        return;
    float *buffer = buffer_new(sizeof values);
    for (size_t record = 0; record <= RECORDS; record++) {
        status = nc_get_vara_float(ncid, 0, SIZES(record, 0), SIZES(1, WIDTH), buffer);
        double sum = 0;
        buffer_read(values, buffer, sizeof values);
        for (size_t x = 0; x < WIDTH && status == NC_NOERR; x++)
            sum += (double)values[x] * (x + 1);
        fprintf(to, "  %d %a\n", status, sum);
    }
    buffer_free(buffer);
    OK(nc_close(ncid));
    take_away(image);
}

STEP(read_damaged_images)
{
    /* A node of the chunk index has a header, and then for each chunk its length, its filter mask,
     * three coordinates and its address. */
    enum { HEADER = 24, ADDRESS = 32, ENTRY = 40 };
    FILE *to = fopen(arg, "w");
    size_t size;
    char *bytes = read_file("a.nc", &size);
    char *node = memmem(bytes, size, "TREE\1", 5), *entry = node + HEADER + 2 * ENTRY;
    CHECK(node);
    uint64_t chunk;
    memcpy(&chunk, entry + ADDRESS, sizeof chunk);

    transcribe(to, "sound", bytes, size);
    const size_t lengths[] = {9, 100, chunk + 10, size - 1};
    for (size_t i = 0; i < LENGTH(lengths); i++)
        transcribe(to, "cut short", bytes, lengths[i]);
    const struct {
        const char *what;
        char *at;
        uint32_t value;
    } damages[] = {
        {"values", bytes + chunk + 100, 0x12345678},
        {"index", node, 0},
        {"too short", entry, 10},
        {"longer than the image", entry, 1 << 30},
        {"across the end", entry + ADDRESS, size - 10},
        {"past the end", entry + ADDRESS + 4, 1 << 20},
    };
    for (size_t i = 0; i < LENGTH(damages); i++) {
        uint32_t sound;
        memcpy(&sound, damages[i].at, sizeof sound);
        memcpy(damages[i].at, &damages[i].value, sizeof sound);
        transcribe(to, damages[i].what, bytes, size);
        memcpy(damages[i].at, &sound, sizeof sound);
    }
    fclose(to);
    if (shim_is_loaded() && !on_device())
        CHECK(process_bytes("VmPeak") < 1 << 30);
}

TEST(damaged_images_and_missing_chunks_give_what_they_do_under_stock)
{
    setenv("NCGDS_THREADS", "2", 1);
    write_series("a.nc", deflated, 1, 2);
    WITHOUT_SHIM(read_damaged_images, "stock.txt");
    WITH_SHIM(read_damaged_images, "ours.txt");
    CHECK_EQ(run_command(STOCK, (const char *[]){"diff", "stock.txt", "ours.txt", NULL}), 0);
    CHECK(report_pipeline("image", "/ta", "read") > 5 * RECORDS * RECORD_BYTES);
}

TEST(a_forked_child_goes_on_reading)
{
    if (on_device())
        return;
    setenv("NCGDS_THREADS", "3", 1);
    kill_if_hung();
    struct series series = open_image("image", NC_HDF5GDS, whole_series());
    CHECK(series_has(series, 0) && series_has(series, 1) && series_has(series, 2));
    int child = fork();
    read_and_close(series);
    if (child == 0)
        exit(0);
    CHECK_EQ(wait_for(child), 0);
    expect_decoded("image", 2 * RECORDS + 3);
}

static struct image shared_image;

static void *read_shared_and_own(void *shared)
{
    struct series own = open_image("image", NC_HDF5GDS, shared_image);
    read_all(*(struct series *)shared);
    read_and_close(own);
    return NULL;
}

TEST(threads_read_one_image_through_one_ncid_and_several)
{
    pthread_t threads[3];
    shared_image = whole_series();
    struct series shared = open_image("image", NC_HDF5GDS, shared_image);
    for (size_t i = 0; i < LENGTH(threads); i++)
        CHECK_EQ(pthread_create(&threads[i], NULL, read_shared_and_own, &shared), 0);
    for (size_t i = 0; i < LENGTH(threads); i++)
        CHECK_EQ(pthread_join(threads[i], NULL), 0);
    OK(nc_close(shared.ncid));
    expect_decoded("image", 2 * LENGTH(threads) * RECORDS);
}

/* HDF5 hands out the same ids again after it has shut down. */
TEST(an_image_that_hdf5_has_closed_leaves_no_values_behind)
{
    write_series("odd.nc", deflated, 1, 2);
    struct series old = open_image("old", NC_HDF5GDS, whole_series());
    for (int i = 0; i < 3; i++)
        CHECK(series_has(old, 0));
    CHECK(H5close() >= 0 && H5Eset_auto2(H5E_DEFAULT, NULL, NULL) >= 0);
    float value;
    CHECK(nc_get_var1_float(old.ncid, old.varid, SIZES(0, 0), &value) != NC_NOERR);
    struct series new = open_image("new", NC_HDF5GDS, load("odd.nc"));
    CHECK(!series_has(new, 0) && series_has(new, 1));
    OK(nc_close(new.ncid));
    expect_decoded("new", 2);
}
