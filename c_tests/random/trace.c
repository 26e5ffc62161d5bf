/* The readable trace of calls, and the record of stock's results. */
#include "sequence.h"

#include <stdarg.h>

static bool is_recording;
static FILE *record;
static FILE *calls;

void trace_begin(unsigned seed, bool recording)
{
    seed_random(seed);
    is_recording = recording;
    record = fopen("stock.results", recording ? "wb" : "rb");
    calls = fopen(recording ? "stock.calls" : "ours.calls", "w");
    CHECK(record && calls);
    /* Unbuffered, so that a crash leaves the call that caused it. */
    setvbuf(calls, NULL, _IONBF, 0);
}

void trace_end(void)
{
    CHECK(is_recording || fgetc(record) == EOF);
    CHECK_EQ(fclose(record), 0);
    fclose(calls);
}

void trace(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vfprintf(calls, format, args);
    va_end(args);
}

/* Formats size_t or ptrdiff_t values. The last few results stay valid. */
const char *list(const void *values, int count)
{
    static char ring[8][128];
    static unsigned next;
    if (!values)
        return "NULL";
    char *string = ring[next++ % LENGTH(ring)];
    char *end = stpcpy(string, "{");
    for (int i = 0; i < count; i++)
        end += sprintf(end, i ? ", %td" : "%td", ((const ptrdiff_t *)values)[i]);
    strcpy(end, "}");
    return string;
}

int same_status(int status)
{
    trace(" = %d\n", status);
    int stock = status;
    if (is_recording)
        fwrite(&status, sizeof status, 1, record);
    else
        CHECK_EQ(fread(&stock, sizeof stock, 1, record), 1);
    if (status != stock)
        FAIL("the last call returned %d; stock returns %d (%s)", status, stock, nc_strerror(stock));
    return status;
}

static const char *hexadecimal(const unsigned char *value, size_t size)
{
    const char *digits = "0x";
    while (size--)
        digits = text("%s%02x", digits, value[size]);
    return digits;
}

void same_values(const void *values, size_t count, size_t size)
{
    if (is_recording) {
        fwrite(values, size, count, record);
        return;
    }
    const unsigned char *ours = values;
    unsigned char *stock = malloc(count * size + 1);
    CHECK_EQ(fread(stock, size, count, record), count);
    if (memcmp(ours, stock, count * size) != 0) {
        size_t first = 0;
        size_t wrong = 0;
        for (size_t i = count; i--;) {
            if (memcmp(ours + i * size, stock + i * size, size) != 0) {
                first = i;
                wrong++;
            }
        }
        FAIL("after the last call %zu of %zu values differ; [%zu] is %s, and %s with stock", wrong,
             count, first, hexadecimal(ours + first * size, size),
             hexadecimal(stock + first * size, size));
    }
    free(stock);
}
