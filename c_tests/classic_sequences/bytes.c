/* Compares a file with stock's, byte for byte. Holes are skipped, so a huge file costs little. */
#include "sequence.h"

#include <fcntl.h>
#include <unistd.h>

enum { PIECE = 64 << 10 };

/* Where the values are, as the header tells it. */
struct placement {
    size_t header_size, record_size;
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
    CHECK_EQ(fseek(in, (bytes + 3) / 4 * 4, SEEK_CUR), 0);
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

static struct placement read_placement(const struct file *file, const char *path)
{
    FILE *in = fopen(path, "rb");
    int width = file->format == NC_64BIT_DATA ? 8 : 4;
    skip_padded(in, 4 + width); /* the magic number and the record count */
    for (size_t n = read_list_length(in, width); n > 0; n--) {
        skip_padded(in, read_number(in, width));
        read_number(in, width);
    }
    skip_attributes(in, width);
    CHECK_EQ(read_list_length(in, width), file->stored_vars);

    struct placement placement = {0};
    size_t padded_record_size = 0;
    for (int varid = 0; varid < file->stored_vars; varid++) {
        const struct var *var = &file->vars[varid];
        skip_padded(in, read_number(in, width));
        skip_padded(in, read_number(in, width) * width);
        skip_attributes(in, width);
        skip_padded(in, 4 + width); /* the type and the size */
        placement.begins[varid] = read_number(in, file->format ? 8 : 4);
        if (is_record_var(var)) {
            size_t bytes = row_length(var) * var->size;
            bool is_first = padded_record_size == 0;
            padded_record_size += (bytes + 3) / 4 * 4;
            /* A file's only record variable has no padding. */
            placement.record_size = is_first ? bytes : padded_record_size;
        }
    }
    placement.header_size = ftell(in);
    fclose(in);
    return placement;
}

/* Finds the value that a byte belongs to. Returns NULL if there is none. */
static const struct var *locate(const struct file *file, const struct placement *placement,
                                size_t offset, size_t *index)
{
    for (int varid = 0; varid < file->stored_vars; varid++) {
        const struct var *var = &file->vars[varid];
        if (offset < placement->begins[varid])
            continue;
        size_t row_bytes = row_length(var) * var->size;
        size_t pitch = is_record_var(var) ? placement->record_size : row_bytes;
        size_t row = (offset - placement->begins[varid]) / pitch;
        size_t in_row = (offset - placement->begins[varid]) % pitch;
        *index = row * row_length(var) + in_row / var->size;
        if (row < (var->rank ? var->dims[0]->length : 1) && in_row < row_bytes)
            return var;
    }
    return NULL;
}

static void judge_difference(const struct file *file, const char *snapshot, size_t stock_size,
                             size_t start, const unsigned char *ours, const unsigned char *stock)
{
    struct placement placement = read_placement(file, snapshot);
    /* See known.h. Stock's buffer leaves nothing stale as long as it holds the whole file. */
    bool may_be_stale = file->has_unfilled_bytes && stock_size > 2 * file->smallest_block;
    for (size_t i = 0; i < PIECE; i++) {
        if (ours[i] == stock[i])
            continue;
        size_t offset = start + i, index = 0;
        const struct var *var = locate(file, &placement, offset, &index);
        bool in_header = offset < placement.header_size;
        if (may_be_stale && !in_header && !(var && var->known[index]))
            continue;
        const char *place = in_header ? "in the header"
                            : var     ? text("value %zu of v%d", index, varid_of(file, var))
                                      : "not part of a value";
        FAIL("byte %zu of %s (%s) is 0x%02x, and 0x%02x in stock's %s", offset, file->path, place,
             ours[i], stock[i], snapshot);
    }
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
        FAIL("%s has %zu bytes, and stock's %s has %zu", file->path, size, snapshot, stock_size);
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
