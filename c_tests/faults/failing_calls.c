/* Any call of CUDA or cuFile may fail, once or from then on, and a transfer may be short. The
 * outcome is the right data or an error.
 *
 * Each trial is a new process, so that first uses fail too. Of each function's calls a few are
 * tried, from the first to the last; with EVERY_FAULT=1 in the environment, all are. */
#include "leaks.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

enum { TRIALS_PER_FUNCTION = 5 };

/* What the trials pass back. */
static struct {
    struct {
        char name[64];
        long long calls;
    } functions[64];
    int injected, survived;
} *shared;

static int first_error(int status, int later)
{
    return status != NC_NOERR ? status : later;
}

static int try_to_write(struct field field, void *buffer)
{
    int ncid = field_create("written.nc", field);
    int status = field_put(ncid, field, buffer);
    return first_error(status, nc_close(ncid));
}

static int try_to_read(struct field field, void *buffer)
{
    int ncid;
    OK(nc_open("intact.nc", field.mode ? NC_NOWRITE : NC_HDF5GDS, &ncid));
    int status = field_get(ncid, field, buffer);
    return first_error(status, nc_close(ncid));
}

static void count_calls(long long sign)
{
    const char *name;
    for (size_t i = 0; (name = simgpu()->function(i)); i++) {
        CHECK(i + 1 < LENGTH(shared->functions));
        strcpy(shared->functions[i].name, name);
        shared->functions[i].calls += sign * simgpu()->calls(name);
    }
}

/* Without a fault, it counts the calls that the library makes. */
static void trial(struct field field, const char *setting, const char *fault)
{
    CUstream stream;
    CUcontext context;
    size_t size = field_bytes(field);
    use_device(0);
    void *values = field_on_device(field), *source = device_new(size), *target = device_new(size);
    /* This work is still queued when the library is called. */
    CU(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    CU(cuMemcpyDtoDAsync((CUdeviceptr)source, (CUdeviceptr)values, size, stream));
    CU(cuMemsetD8Async((CUdeviceptr)target, 0, size, stream));
    CU(cuStreamDestroy(stream));
    CU(cuCtxPopCurrent(NULL));

    if (!fault)
        count_calls(-1);
    simgpu()->set(setting, fault);
    int written = try_to_write(field, source);
    int read = try_to_read(field, target);
    simgpu()->set(setting, NULL);
    if (!fault)
        count_calls(1);

    CU(cuCtxGetCurrent(&context));
    use_device(0);
    CU(cuCtxSynchronize());
    if (written == NC_NOERR)
        field_check_file("written.nc", field);
    if (read == NC_NOERR)
        field_check_buffer(field, target);
    /* Whatever cuFile does, POSIX can stand in. */
    if (!fault || strstr(fault, "cuFile"))
        OK(first_error(written, read));
    if (!fault || !strchr(fault, '+')) {
        CHECK(!context);
        check_that_little_is_left(3);
    }
    shared->injected += counted(SIMGPU_FAULTS_INJECTED) > 0;
    shared->survived += counted(SIMGPU_FAULTS_INJECTED) > 0 && !first_error(written, read);
}

static void in_a_new_process(struct field field, const char *setting, const char *fault)
{
    fflush(NULL);
    int child = fork();
    if (child == 0) {
        dup2(open("stderr", O_WRONLY | O_CREAT | O_TRUNC, 0644), STDERR_FILENO);
        alarm(60);
        trial(field, setting, fault);
        exit(0);
    }
    int status = wait_for(child);
    const char *injected = fault ? text("%s=%s", setting, fault) : "no fault";
    if (status != 0)
        FAIL("status %d with %s:\n%s", status, injected, read_file("stderr", NULL));
}

static void fail_each_call_of(struct field field, const char *name, long long calls)
{
    bool every = getenv("EVERY_FAULT") || calls <= TRIALS_PER_FUNCTION;
    long long trials = every ? calls : TRIALS_PER_FUNCTION;
    for (long long i = 0; i < trials; i++) {
        long long earlier = every ? i : i * (calls - 1) / (trials - 1);
        const char *call = text("%s:%lld", name, earlier + 1);
        in_a_new_process(field, "FAIL", call);
        in_a_new_process(field, "FAIL", text("%s+", call));
        if (strcmp(name, "cuFileRead") == 0 || strcmp(name, "cuFileWrite") == 0) {
            in_a_new_process(field, "SHORT", call);
            in_a_new_process(field, "SHORT", text("%s+", call));
            in_a_new_process(field, "FAIL", text("%s=0", call));
            in_a_new_process(field, "FAIL", text("%s=5011", call));
        }
    }
}

static void fail_each_call(struct field field)
{
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(shared != MAP_FAILED);
    field_write("intact.nc", field, field_values(field));
    in_a_new_process(field, "FAIL", NULL);
    for (size_t i = 0; shared->functions[i].name[0]; i++)
        fail_each_call_of(field, shared->functions[i].name, shared->functions[i].calls);
    printf("%d faults, %d of them without an error\n", shared->injected, shared->survived);
    CHECK(shared->survived > 0 && shared->survived < shared->injected);
}

TEST(whole_chunks)
{
    fail_each_call((struct field){.records = 2, .rows = 100, .columns = 100});
}

TEST(a_contiguous_variable)
{
    fail_each_call((struct field){.records = 2, .rows = 100, .columns = 100, .fixed = true});
}

TEST(edge_chunks_that_span_records)
{
    fail_each_call((struct field){.records = 3, .rows = 30, .columns = 50, .chunks = {2, 30, 32}});
}

TEST(conversion_and_compression)
{
    fail_each_call((struct field){.records = 3, .rows = 30, .columns = 50, .chunks = {2, 30, 32},
                                  .doubles = true, .compressed = true});
}

TEST(pinned_buffers_in_place_of_cufile)
{
    setenv("NCGDS_CUFILE", "off", 1);
    fail_each_call((struct field){.records = 1, .rows = 600, .columns = 900});
}

TEST(a_classic_file)
{
    fail_each_call(
        (struct field){.records = 2, .rows = 30, .columns = 50, .mode = NC_64BIT_OFFSET});
}
