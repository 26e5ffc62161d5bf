/* Compares a file with stock's, byte for byte. Holes are skipped, so a huge file costs little. */
#include "sequence.h"

#include <fcntl.h>
#include <unistd.h>

enum { PIECE = 64 << 10 };

/* Where the values are, as the header tells it. */
struct placement {
    size_t header_size, record_size;
    size_t length; /* to the end of the last value and its padding */
    size_t begins[MAX_VARS];
};

static size_t read_number(FILE *in, int width)
{
    size_t number = 0;
    while (width--)
        number = number << 8 | fgetc(in);
    return number;
}

static void skip_padded(FILE *in, size_t bytes)
{
    CHECK_EQ(fseek(in, padded(bytes), SEEK_CUR), 0);
}

/* A list starts with a tag and its length. `width` is that of the format's counts. */
static size_t read_list_length(FILE *in, int width)
{
    read_number(in, 4);
    return read_number(in, width);
}

static void skip_attributes(FILE *in, int width)
{
    for (size_t n = read_list_length(in, width); n > 0; n--) {
        skip_padded(in, read_number(in, width));
        size_t size = size_of_atomic(read_number(in, 4));
        skip_padded(in, read_number(in, width) * size);
    }
}

static size_t end_of(const struct file *file, const struct var *var, size_t begin, size_t records)
{
    size_t row_bytes = row_length(var) * var->size;
    if (!is_record_var(var))
        return begin + padded(row_bytes * (var->rank ? var->dims[0]->length : 1));
    size_t pitch = record_size(file);
    size_t last_record = padded(row_bytes) < pitch ? padded(row_bytes) : pitch;
    return records ? begin + (records - 1) * pitch + last_record : 0;
}

static struct placement read_placement(const struct file *file, const char *path)
{
    FILE *in = fopen(path, "rb");
    int width = file->format == NC_64BIT_DATA ? 8 : 4;
    skip_padded(in, 4); /* the magic number */
    size_t records = read_number(in, width);
    for (size_t n = read_list_length(in, width); n > 0; n--) {
        skip_padded(in, read_number(in, width));
        read_number(in, width);
    }
    skip_attributes(in, width);
    CHECK_EQ(read_list_length(in, width), file->stored_vars);

    struct placement placement = {.record_size = record_size(file)};
    for (int varid = 0; varid < file->stored_vars; varid++) {
        skip_padded(in, read_number(in, width));
        skip_padded(in, read_number(in, width) * width);
        skip_attributes(in, width);
        skip_padded(in, 4 + width); /* the type and the size */
        placement.begins[varid] = read_number(in, file->format ? 8 : 4);
        size_t end = end_of(file, &file->vars[varid], placement.begins[varid], records);
        placement.length = end > placement.length ? end : placement.length;
    }
    placement.header_size = ftell(in);
    fclose(in);
    return placement;
}

struct place {
    enum { HEADER, VALUE, PADDING, GAP } kind;
    int varid;
    size_t index; /* of the value in its variable */
};

static struct place locate(const struct file *file, const struct placement *placement,
                           size_t offset)
{
    for (int varid = 0; varid < file->stored_vars; varid++) {
        const struct var *var = &file->vars[varid];
        if (offset < placement->begins[varid])
            continue;
        size_t length = var->rank ? var->dims[0]->length : 1;
        /* A fixed variable is like a single record. */
        size_t records = is_record_var(var) ? length : 1;
        size_t values = row_length(var) * (is_record_var(var) ? 1 : length);
        size_t pitch = is_record_var(var) ? placement->record_size : SIZE_MAX;
        size_t record = (offset - placement->begins[varid]) / pitch;
        size_t in_record = (offset - placement->begins[varid]) % pitch;
        if (record < records && in_record < values * var->size)
            return (struct place){VALUE, varid, record * values + in_record / var->size};
        if (record < records && in_record < padded(values * var->size))
            return (struct place){PADDING, varid, values};
    }
    return (struct place){offset < placement->header_size ? HEADER : GAP, -1, 0};
}

static bool was_never_written(const struct file *file, struct place place)
{
    if (place.kind == VALUE)
        return !file->vars[place.varid].known[place.index];
    return place.kind == GAP || (place.kind == PADDING && file->has_unfilled_bytes);
}

/* As stock's buffer moves on at the end of the file, it can leave pieces of an earlier block in
 * bytes that were never written. Ours are then zeros. No other byte may differ. */
static void judge_difference(const struct file *file, const char *snapshot, size_t stock_size,
                             size_t start, const unsigned char *ours, const unsigned char *stock)
{
    static const char *const kinds[] = {"the header", "a value", "padding", "a gap"};
    struct placement placement = read_placement(file, snapshot);
    bool buffer_has_moved = stock_size > 2 * file->smallest_block;
    for (size_t i = 0; i < PIECE; i++) {
        if (ours[i] == stock[i])
            continue;
        struct place place = locate(file, &placement, start + i);
        if (!(buffer_has_moved && was_never_written(file, place) && ours[i] == 0))
            FAIL("byte %zu of %s (%s, v%d[%zu]) is 0x%02x, and 0x%02x in stock's %s", start + i,
                 file->path, kinds[place.kind], place.varid, place.index, ours[i], stock[i],
                 snapshot);
    }
}

/* Stock's file can end in zeros that it has read past the end, and later written with their block.
 * Ours may lack those, if it has its full length or nc_abort has left both files short. */
static void judge_size(const struct file *file, const char *snapshot, size_t size,
                       size_t stock_size)
{
    bool may_be_short = file->was_aborted && file->has_unfilled_bytes;
    if (size > stock_size || (size < read_placement(file, snapshot).length && !may_be_short))
        FAIL("%s has %zu bytes, and stock's %s has %zu", file->path, size, snapshot, stock_size);
}

/* The first offset from `from` on that is not in a hole, or SIZE_MAX. */
static size_t next_data(int fd, size_t from)
{
    return lseek(fd, from, SEEK_DATA);
}

/* Past the end of the file there are zeros, as for libnetcdf. */
static size_t read_piece(int fd, size_t offset, unsigned char piece[PIECE])
{
    ssize_t size = pread(fd, piece, PIECE, offset);
    CHECK(size >= 0);
    memset(piece + size, 0, PIECE - size);
    return size;
}

static void take_snapshot(int fd, const char *snapshot)
{
    static unsigned char piece[PIECE];
    int copy = open(snapshot, O_WRONLY | O_CREAT | O_TRUNC, 0644);
    for (size_t at = 0; (at = next_data(fd, at)) != SIZE_MAX; at += PIECE) {
        size_t size = read_piece(fd, at, piece);
        CHECK_EQ(pwrite(copy, piece, size, at), size);
    }
    CHECK_EQ(ftruncate(copy, lseek(fd, 0, SEEK_END)), 0);
    close(copy);
}

static void compare_with_snapshot(const struct file *file, int fd, const char *snapshot,
                                  bool closed)
{
    static unsigned char ours[PIECE], stock[PIECE];
    int stock_fd = open(snapshot, O_RDONLY);
    CHECK(stock_fd >= 0);
    size_t size = lseek(fd, 0, SEEK_END), stock_size = lseek(stock_fd, 0, SEEK_END);
    for (size_t at = 0;; at += PIECE) {
        size_t in_ours = next_data(fd, at), in_stock = next_data(stock_fd, at);
        at = in_ours < in_stock ? in_ours : in_stock;
        if (at == SIZE_MAX)
            break;
        read_piece(fd, at, ours);
        read_piece(stock_fd, at, stock);
        if (memcmp(ours, stock, PIECE) != 0)
            judge_difference(file, snapshot, stock_size, at, ours, stock);
    }
    if (closed && size != stock_size)
        judge_size(file, snapshot, size, stock_size);
    close(stock_fd);
}

void compare_bytes(const struct file *file, bool closed)
{
    const char *snapshot = next_snapshot();
    int fd = open(file->path, O_RDONLY);
    CHECK(fd >= 0);
    if (is_stock_run)
        take_snapshot(fd, snapshot);
    else
        compare_with_snapshot(file, fd, snapshot, closed);
    close(fd);
}
