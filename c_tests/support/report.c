/* Reads the JSON lines of NCGDS_REPORT. A JSON value is a pointer to its first character. Strings
 * are compared as they are written, so names that need escapes are for a real parser to check. */
#include "support.h"

#include <unistd.h>

static const char *after_separators(const char *at)
{
    return at + strspn(at, " \t\r\n,:");
}

static const char *end_of(const char *value)
{
    const char *at = value + 1;
    if (*value == '"') {
        for (; *at != '"'; at += *at == '\\' ? 2 : 1)
            CHECK(*at);
        return at + 1;
    }
    if (*value == '{' || *value == '[') {
        for (at = after_separators(at); *at != '}' && *at != ']'; at = after_separators(end_of(at)))
            CHECK(*at);
        return at + 1;
    }
    return at + strcspn(at, " \t\r\n,]}");
}

/* The value at or after `at` in a list, an object or the file; NULL at its end. */
static const char *item_at(const char *at)
{
    at = after_separators(at);
    return strchr("]}", *at) ? NULL : at;
}

#define EACH(item, from) for (const char *item = item_at(from); item; item = item_at(end_of(item)))

static bool matches(const char *value, const char *wanted)
{
    if (!wanted)
        return true;
    size_t length = end_of(value) - value - 2;
    return length == strlen(wanted) && memcmp(value + 1, wanted, length) == 0;
}

static const char *member(const char *object, const char *name)
{
    for (const char *key = item_at(object + 1); key;) {
        const char *value = item_at(end_of(key));
        if (matches(key, name))
            return value;
        key = item_at(end_of(value));
    }
    FAIL("the report has no \"%s\" in %s", name, object);
}

static char *read_report(void)
{
    const char *path = getenv("NCGDS_REPORT");
    CHECK(path);
    return access(path, F_OK) == 0 ? read_file(path, NULL) : strdup("");
}

#define EACH_VARIABLE(entry, report, path, variable)                                               \
    EACH(line, report)                                                                             \
    if (matches(member(line, "path"), path))                                                       \
        EACH(entry, member(line, "variables") + 1)                                                 \
    if (matches(member(entry, "name"), variable))

long long report_bytes(const char *path, const char *variable, const char *direction,
                       const char *route)
{
    char *report = read_report();
    long long bytes = 0;
    EACH_VARIABLE(entry, report, path, variable)
        bytes += atoll(member(member(entry, direction), route));
    free(report);
    return bytes;
}

long long report_pipeline(const char *path, const char *variable, const char *direction)
{
    if (!on_device())
        return report_bytes(path, variable, direction, "host");
    return report_bytes(path, variable, direction, "cufile") +
           report_bytes(path, variable, direction, "staged");
}

const char *report_driver(const char *path)
{
    char *report = read_report();
    const char *driver = "";
    EACH(line, report) {
        const char *value = member(line, "driver");
        if (matches(member(line, "path"), path))
            driver = text("%.*s", (int)(end_of(value) - value - 2), value + 1);
    }
    free(report);
    return driver;
}

long long report_process(const char *key)
{
    char *report = read_report();
    long long number = 0;
    EACH(line, report) {
        const char *process = member(line, "process");
        if (atoi(member(process, "pid")) == getpid())
            number = atoll(member(process, key));
    }
    free(report);
    return number;
}

bool report_has_note(const char *path, const char *variable, const char *words)
{
    char *report = read_report();
    bool found = false;
    EACH_VARIABLE(entry, report, path, variable)
        EACH(note, member(entry, "notes") + 1)
            found |= memmem(note, end_of(note) - note, words, strlen(words)) != NULL;
    free(report);
    return found;
}
