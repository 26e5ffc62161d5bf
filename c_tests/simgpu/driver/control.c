/* The lock, the settings, the counters and the injected faults. */
#include "internal.h"

#include <pthread.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static long long counters[SIMGPU_COUNTERS];
static bool forked;
bool initialised;

int simgpu_lock(void)
{
    return pthread_mutex_lock(&lock);
}

void simgpu_unlock(int *unused)
{
    (void)unused;
    pthread_mutex_unlock(&lock);
}

static void after_fork(void)
{
    lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    forked = initialised;
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, after_fork);
}

bool simgpu_in_forked_child(void)
{
    return forked;
}

void *zeroed(size_t size)
{
    void *memory = calloc(1, size);
    if (!memory)
        SIMGPU_FATAL("out of host memory");
    return memory;
}

void simgpu_add(enum simgpu_counter counter, long long amount)
{
    SIMGPU_LOCKED;
    counters[counter] += amount;
    if (counters[SIMGPU_DEVICE_BYTES] > counters[SIMGPU_PEAK_DEVICE_BYTES])
        counters[SIMGPU_PEAK_DEVICE_BYTES] = counters[SIMGPU_DEVICE_BYTES];
}

void note_spin(void)
{
    simgpu_add(SIMGPU_SPINS_OF_OTHER_THREADS, gettid() != getpid());
}

static long long count(enum simgpu_counter counter)
{
    SIMGPU_LOCKED;
    return counters[counter];
}

static struct setting {
    const char *name;
    bool loaded;
    char value[96];
    /* For a fault: the calls that have matched since it was set. */
    long long matches;
} settings[] = {
    {.name = "FAIL"},       {.name = "SHORT"}, {.name = "DEVICES"}, {.name = "MEMORY"},
    {.name = "CAPABILITY"}, {.name = "RDMA"},  {.name = "CUFILE"},  {.name = "SKIP_KERNEL"},
    {.name = "HOLD"},       {.name = "EXCLUSIVE"}, {.name = "PAGEABLE"},
};

static void assign(struct setting *setting, const char *value)
{
    snprintf(setting->value, sizeof setting->value, "%s", value ? value : "");
    setting->loaded = true;
    setting->matches = 0;
}

static struct setting *find_setting(const char *name)
{
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++) {
        if (strcmp(settings[i].name, name) != 0)
            continue;
        if (!settings[i].loaded) {
            char variable[32];
            snprintf(variable, sizeof variable, "SIMGPU_%s", name);
            assign(&settings[i], getenv(variable));
        }
        return &settings[i];
    }
    SIMGPU_FATAL("there is no setting %s", name);
}

static void set(const char *name, const char *value)
{
    SIMGPU_LOCKED;
    assign(find_setting(name), value);
}

const char *simgpu_setting(const char *name, const char *otherwise)
{
    SIMGPU_LOCKED;
    const char *value = find_setting(name)->value;
    return *value ? value : otherwise;
}

long long number_setting(const char *name, long long otherwise)
{
    const char *value = simgpu_setting(name, NULL);
    return value ? strtoll(value, NULL, 0) : otherwise;
}

static bool matches(const char *pattern, size_t length, const char *function)
{
    if (length && pattern[length - 1] == '*')
        return strncmp(pattern, function, length - 1) == 0;
    return strncmp(pattern, function, length) == 0 && strchr("_", function[length]);
}

static bool fault_is_due(const char *kind, const char *function, int *status)
{
    struct setting *fault = find_setting(kind);
    if (!*fault->value)
        return false;
    char *rest = strchr(fault->value, ':');
    if (!rest)
        SIMGPU_FATAL("%s is \"%s\", not FUNCTION:N", kind, fault->value);
    if (!matches(fault->value, (size_t)(rest - fault->value), function))
        return false;
    long long nth = strtoll(rest + 1, &rest, 10);
    fault->matches++;
    if (*rest == '+' ? fault->matches < nth : fault->matches != nth)
        return false;
    if (status && (rest = strchr(rest, '=')))
        *status = atoi(rest + 1);
    counters[SIMGPU_FAULTS_INJECTED]++;
    return true;
}

/* Keyed by the address of the function's name, and ended by an unused entry. */
static struct tally {
    const char *function;
    long long calls;
} tallies[256];

bool simgpu_call_fails(const char *function, int *status)
{
    SIMGPU_LOCKED;
    struct tally *tally = tallies;
    while (tally->function && tally->function != function)
        tally++;
    tally->function = function;
    tally->calls++;
    return fault_is_due("FAIL", function, status);
}

bool simgpu_call_is_short(const char *function)
{
    SIMGPU_LOCKED;
    return fault_is_due("SHORT", function, NULL);
}

static long long calls(const char *pattern)
{
    SIMGPU_LOCKED;
    long long total = 0;
    for (const struct tally *tally = tallies; tally->function; tally++)
        total += matches(pattern, strlen(pattern), tally->function) ? tally->calls : 0;
    return total;
}

static const char *function_at(size_t index)
{
    SIMGPU_LOCKED;
    return tallies[index].function;
}

CUresult admit(const char *function, enum needs needs)
{
    int status = CUDA_ERROR_UNKNOWN;
    if (simgpu_call_fails(function, &status))
        return status;
    REQUIRE(needs == NOTHING || (initialised && !forked), CUDA_ERROR_NOT_INITIALIZED);
    return needs == CONTEXT ? check_current_context() : CUDA_SUCCESS;
}

__attribute__((visibility("default"))) const struct simgpu simgpu_controls = {
    .count = count,
    .calls = calls,
    .function = function_at,
    .set = set,
    .launches = launches_of,
};
