/* Buffers in host or device memory. The CUDA driver is loaded only for the latter, so that one
 * program serves the host, the simulator and a real GPU. With NCGDS_TEST_OWN_CONTEXT set, device
 * buffers are in a context of the program's own, not the primary one. */
#include "support.h"

#include <dlfcn.h>
#include <pthread.h>

static void *driver;
static void *context;

static void *driver_function(const char *name)
{
    void *function = dlsym(driver, name);
    if (!function)
        FAIL("the CUDA driver lacks %s", name);
    return function;
}

#define CUDA(name, parameters, ...) \
    CHECK_EQ(((int(*) parameters)driver_function(#name))(__VA_ARGS__), 0)

static void load_driver(void)
{
    driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_GLOBAL);
    if (!driver)
        FAIL("%s", dlerror());
    int device;
    CUDA(cuInit, (unsigned), 0);
    CUDA(cuDeviceGet, (int *, int), &device, 0);
    if (getenv("NCGDS_TEST_OWN_CONTEXT"))
        CUDA(cuCtxCreate_v2, (void **, unsigned, int), &context, 0, device);
    else
        CUDA(cuDevicePrimaryCtxRetain, (void **, int), &context, device);
}

static void enter_context(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_driver);
    CUDA(cuCtxSetCurrent, (void *), context);
}

bool on_device(void)
{
    const char *memory = getenv("NCGDS_TEST_MEMORY");
    return memory && strcmp(memory, "host") != 0;
}

void *buffer_new(size_t size)
{
    void *buffer = NULL;
    size = size ? size : 1;
    if (on_device()) {
        enter_context();
        CUDA(cuMemAlloc_v2, (void **, size_t), &buffer, size);
    } else {
        buffer = malloc(size);
    }
    CHECK(buffer);
    return buffer;
}

void *buffer_from(const void *host, size_t size)
{
    void *buffer = buffer_new(size);
    buffer_write(buffer, host, size);
    return buffer;
}

void buffer_write(void *buffer, const void *host, size_t size)
{
    if (size && on_device()) {
        enter_context();
        CUDA(cuMemcpyHtoD_v2, (void *, const void *, size_t), buffer, host, size);
    } else {
        memcpy(buffer, host, size);
    }
}

void buffer_read(void *host, const void *buffer, size_t size)
{
    if (size && on_device()) {
        enter_context();
        CUDA(cuMemcpyDtoH_v2, (void *, const void *, size_t), host, buffer, size);
    } else {
        memcpy(host, buffer, size);
    }
}

void buffer_free(void *buffer)
{
    if (on_device()) {
        enter_context();
        CUDA(cuMemFree_v2, (void *), buffer);
    } else {
        free(buffer);
    }
}
