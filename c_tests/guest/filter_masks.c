/* A chunk's filter mask lists the filters that were skipped when it was stored. The pipeline can
 * rewrite such a chunk, whether or not its stored size changes. */
#include "plain_hdf5.h"
#include "transcript.h"

enum { BYTES = CHUNK * sizeof(float), NO_SHUFFLE = 1, NO_DEFLATE = 2 };

static void shuffle(unsigned char *to, const unsigned char *from)
{
    for (size_t i = 0; i < BYTES; i++)
        to[i % sizeof(float) * CHUNK + i / sizeof(float)] = from[i];
}

/* Makes a zlib stream with one stored block of the bytes, in place, and gives its size. */
static size_t wrap_in_zlib(unsigned char *bytes)
{
    const unsigned char header[] = {0x78, 0x01, 0x01, BYTES, 0x00, 0xff - BYTES, 0xff};
    uint32_t low = 1, high = 0;
    for (size_t i = 0; i < BYTES; i++) {
        low = (low + bytes[i]) % 65521;
        high = (high + low) % 65521;
    }
    const unsigned char adler[] = {high >> 8, high, low >> 8, low};
    memmove(bytes + sizeof header, bytes, BYTES);
    memcpy(bytes, header, sizeof header);
    memcpy(bytes + sizeof header + BYTES, adler, sizeof adler);
    return sizeof header + BYTES + sizeof adler;
}

/* The first two chunks have the mask, and the last has none. */
static void make_file(unsigned mask)
{
    hid_t file = create_file("a.nc");
    hid_t dataset = create_dataset(file, "v", create_space(SIZE, SIZE), stored_as("compressed"));
    for (hsize_t start = 0; start < SIZE; start += CHUNK) {
        unsigned skipped = start < 2 * CHUNK ? mask : 0;
        float values[CHUNK];
        unsigned char stored[2 * BYTES];
        for (int i = 0; i < CHUNK; i++)
            values[i] = 100 + start + i;
        memcpy(stored, values, BYTES);
        if (!(skipped & NO_SHUFFLE))
            shuffle(stored, (unsigned char *)values);
        size_t size = skipped & NO_DEFLATE ? BYTES : wrap_in_zlib(stored);
        H5_OK(H5Dwrite_chunk(dataset, H5P_DEFAULT, skipped, &start, size, stored));
    }
    H5_OK(H5Dclose(dataset));
    H5_OK(H5Fclose(file));
}

static void read_around_a_sync(int ncid)
{
    OK(get_all(ncid, "/v"));
    OK(nc_sync(ncid));
    OK(get_all(ncid, "/v"));
}

static void read_after_reopening(int ncid)
{
    OK(nc_close(ncid));
    ncid = open_file("a.nc", NC_NOWRITE);
    OK(get_all(ncid, "/v"));
    OK(nc_close(ncid));
}

/* No get comes first, so nothing has had reason to look at the masks. */
STEP(replace_whole_chunks)
{
    make_file(atoi(arg));
    int ncid = open_file("a.nc", NC_WRITE);
    OK(put_all(ncid, "/v", 1000));
    read_around_a_sync(ncid);
    /* The same values again give the same stored size. */
    OK(put_all(ncid, "/v", 1000));
    read_around_a_sync(ncid);
    OK(put(ncid, "/v", CHUNK, CHUNK, 0.123f));
    read_after_reopening(ncid);
}

STEP(change_parts_of_chunks)
{
    make_file(atoi(arg));
    int ncid = open_file("a.nc", NC_WRITE);
    OK(put(ncid, "/v", 2, 1, 1000));
    read_around_a_sync(ncid);
    OK(put(ncid, "/v", CHUNK - 2, CHUNK + 4, 0.123f));
    read_around_a_sync(ncid);
    OK(put(ncid, "/v", CHUNK + 1, 1, 3000));
    read_after_reopening(ncid);
}

static void with_every_mask(const char *step)
{
    for (unsigned mask = 1; mask <= (NO_SHUFFLE | NO_DEFLATE); mask++) {
        same_as_stock(step, text("%u", mask));
        check_in_pipeline("a.nc", "/v");
    }
}

TEST(a_chunk_with_a_mask_can_be_replaced)
{
    with_every_mask("replace_whole_chunks");
}

TEST(a_chunk_with_a_mask_can_be_changed_in_part)
{
    with_every_mask("change_parts_of_chunks");
}

/* Deflate has no largest size: a writer may pad a stream, or flush it as often as it likes. */
STEP(use_a_padded_chunk)
{
    make_file(0);
    hid_t file = H5Fopen("a.nc", H5F_ACC_RDWR, H5P_DEFAULT);
    hid_t dataset = H5Dopen2(file, "v", H5P_DEFAULT);
    unsigned char stored[1000 * BYTES] = {0};
    shuffle(stored, (unsigned char *)(float[CHUNK]){1, 2, 3});
    wrap_in_zlib(stored);
    H5_OK(H5Dwrite_chunk(dataset, H5P_DEFAULT, 0, &(hsize_t){0}, sizeof stored, stored));
    H5_OK(H5Dclose(dataset));
    H5_OK(H5Fclose(file));

    int ncid = open_file("a.nc", NC_WRITE);
    OK(get_all(ncid, "/v"));
    OK(put(ncid, "/v", 2, 1, 1000));
    read_after_reopening(ncid);
}

TEST(a_stored_chunk_may_be_much_larger_than_its_values)
{
    SAME_AS_STOCK(use_a_padded_chunk, "");
}
