#include "twins.h"

#include <fcntl.h>
#include <stdarg.h>
#include <unistd.h>

const char *own_file(void)
{
    return shim_is_loaded() ? "ours.nc" : "stock.nc";
}

void observe(const char *format, ...)
{
    char *line;
    va_list args;
    va_start(args, format);
    CHECK(vasprintf(&line, format, args) >= 0);
    va_end(args);
    const char *path = shim_is_loaded() ? "ours.log" : "stock.log";
    int log = open(path, O_WRONLY | O_CREAT | O_APPEND, 0644);
    CHECK(log >= 0 && dprintf(log, "%s\n", line) > 0);
    close(log);
    free(line);
}

int observe_status(const char *call, int status)
{
    observe("%s: %d", call, status);
    return status;
}

unsigned long long checksum(const void *bytes, size_t size)
{
    uint64_t sum = 0;
    for (size_t at = 0; at < size; at += sizeof sum) {
        uint64_t word = 0;
        if (size - at >= sizeof word)
            memcpy(&word, (const char *)bytes + at, sizeof word);
        else
            memcpy(&word, (const char *)bytes + at, size - at);
        sum = (sum ^ sum >> 29 ^ word) * 0x9e3779b97f4a7c15u + 1;
    }
    return sum;
}

void run_twins(const char *step, const char *arg, int status)
{
    write_file("stock.log", "", 0);
    write_file("ours.log", "", 0);
    unlink("report.jsonl");
    int of_stock = run_step(STOCK, step, arg), of_ours = run_step(SHIM, step, arg);
    if (of_stock != status || of_ours != status)
        FAIL("%s(%s) ended with %d under stock, and %d with us", step, arg, of_stock, of_ours);
    if (run_command(STOCK, (const char *[]){"diff", "stock.log", "ours.log", NULL}) != 0)
        FAIL("%s(%s) has not observed what it does under stock", step, arg);
}

void check_same_bytes(void)
{
    size_t our_size, stock_size;
    char *ours = read_file("ours.nc", &our_size), *stock = read_file("stock.nc", &stock_size);
    CHECK_EQ(our_size, stock_size);
    CHECK_BYTES(ours, stock, stock_size);
    free(ours);
    free(stock);
}
