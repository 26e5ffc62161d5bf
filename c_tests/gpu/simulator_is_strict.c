/* The other tests prove something only if the simulator punishes mistakes. */
#include "cuda_support.h"

#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

static CUdeviceptr memory;
static unsigned words[2];

static void start(void)
{
    use_device(0);
    CU(cuMemAlloc(&memory, MIB));
}

static int status_of(void (*mistake)(void))
{
    int child = fork();
    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        alarm(20);
        start();
        mistake();
        _exit(0);
    }
    return wait_for(child);
}

static void touch_from_host(void)
{
    words[0] = *(volatile unsigned *)memory;
}

TEST(the_host_cannot_touch_device_memory)
{
    CHECK_EQ(status_of(touch_from_host), 128 + SIGSEGV);
}

TEST(memory_is_poisoned_and_bounded)
{
    start();
    CU(cuMemcpyDtoH(words, memory, sizeof words));
    CHECK_EQ(words[1], 0xa5a5a5a5);
    CHECK_EQ(cuMemcpyDtoH(words, memory + MIB - 4, sizeof words), CUDA_ERROR_INVALID_VALUE);
    CU(cuMemFree(memory));
    CHECK_EQ(cuMemcpyDtoH(words, memory, sizeof words), CUDA_ERROR_INVALID_VALUE);
    CHECK_EQ(counted(SIMGPU_BYTES_TO_HOST), sizeof words);
    CHECK_EQ(counted(SIMGPU_DEVICE_ALLOCATIONS), 0);
}

TEST(calls_need_a_driver_and_a_context)
{
    CHECK_EQ(cuMemAlloc(&memory, 1), CUDA_ERROR_NOT_INITIALIZED);
    CU(cuInit(0));
    CHECK_EQ(cuMemAlloc(&memory, 1), CUDA_ERROR_INVALID_CONTEXT);
    start();
    CU(cuDevicePrimaryCtxReset(0));
    CHECK_EQ(cuMemAlloc(&memory, 1), CUDA_ERROR_CONTEXT_IS_DESTROYED);
}

TEST(work_runs_only_when_something_waits_for_it)
{
    CUstream blocking, apart, follower;
    CUevent done;
    start();
    CU(cuStreamCreate(&blocking, CU_STREAM_DEFAULT));
    CU(cuStreamCreate(&apart, CU_STREAM_NON_BLOCKING));
    CU(cuStreamCreate(&follower, CU_STREAM_NON_BLOCKING));
    CU(cuEventCreate(&done, 0));
    CU(cuMemsetD32Async(memory, 1, 1, blocking));
    CU(cuMemsetD32Async(memory + 4, 2, 1, apart));
    CU(cuEventRecord(done, apart));

    CU(cuMemcpyDtoH(words, memory, sizeof words));
    CHECK_EQ(words[0], 1);
    CHECK_EQ(words[1], 0xa5a5a5a5);
    CU(cuStreamWaitEvent(follower, done, 0));
    CU(cuMemcpyDtoHAsync(words, memory, sizeof words, follower));
    CHECK_EQ(words[1], 2);
}

TEST(a_rectangle_is_copied_by_rows)
{
    char back[7] = "";
    start();
    CU(cuMemcpyHtoD(memory, "abcdefghijkl", 12));
    CU(cuMemcpy2D(&(CUDA_MEMCPY2D){.srcMemoryType = CU_MEMORYTYPE_DEVICE, .srcDevice = memory,
                                   .srcXInBytes = 1, .srcY = 1, .srcPitch = 4,
                                   .dstMemoryType = CU_MEMORYTYPE_HOST, .dstHost = back,
                                   .dstPitch = 3, .WidthInBytes = 3, .Height = 2}));
    CHECK_BYTES(back, "fghjkl", sizeof back);
}

TEST(the_chosen_call_fails)
{
    start();
    simgpu()->set("FAIL", "cuMemAlloc:2=2");
    CU(cuMemAlloc(&memory, 1));
    CHECK_EQ(cuMemAlloc(&memory, 1), CUDA_ERROR_OUT_OF_MEMORY);
    CU(cuMemAlloc(&memory, 1));
    CHECK_EQ(simgpu()->calls("cuMemAlloc"), 4);
    CHECK_EQ(counted(SIMGPU_FAULTS_INJECTED), 1);
}

TEST(streams_of_high_priority_are_counted)
{
    CUstream stream;
    int least, greatest;
    start();
    CU(cuCtxGetStreamPriorityRange(&least, &greatest));
    CU(cuStreamCreateWithPriority(&stream, 0, least));
    CHECK_EQ(counted(SIMGPU_HIGH_PRIORITY_STREAMS_MADE), 0);
    CU(cuStreamCreateWithPriority(&stream, 0, greatest));
    CHECK_EQ(counted(SIMGPU_HIGH_PRIORITY_STREAMS_MADE), 1);
}

static CUcontext destroyed_context(void)
{
    CUcontext context;
    CU(cuCtxCreate(&context, 0, 0));
    CU(cuCtxDestroy(context));
    return context;
}

static void ask_for_its_id(void)
{
    cuCtxGetId(destroyed_context(), &(unsigned long long){0});
}

static void make_it_current(void)
{
    cuCtxSetCurrent(destroyed_context());
}

TEST(the_handle_of_a_destroyed_context_may_not_be_used)
{
    CHECK_EQ(status_of(ask_for_its_id), 128 + SIGABRT);
    CHECK_EQ(status_of(make_it_current), 128 + SIGABRT);
}

TEST(a_destroyed_context_that_is_still_current_gives_errors)
{
    CUcontext context;
    start();
    CU(cuCtxCreate(&context, 0, 0));
    CU(cuCtxPushCurrent(context));
    CU(cuCtxDestroy(context));
    CHECK_EQ(cuCtxSynchronize(), CUDA_ERROR_CONTEXT_IS_DESTROYED);
}

TEST(the_handle_of_a_primary_context_survives_a_reset)
{
    unsigned long long before, after;
    CUcontext context = use_device(0);
    CU(cuCtxGetId(context, &before));
    CU(cuDevicePrimaryCtxReset(0));
    CHECK_EQ(cuCtxGetId(context, &after), CUDA_ERROR_CONTEXT_IS_DESTROYED);
    CHECK(use_device(0) == context);
    CU(cuCtxGetId(context, &after));
    CHECK(after != before);
}

static void *allocate_in_mode(void *mode)
{
    use_device(0);
    CU(cuThreadExchangeStreamCaptureMode(mode));
    cuMemAlloc(&memory, 1);
    return NULL;
}

static CUresult capture_while_a_thread_allocates(int mode_of_thread)
{
    pthread_t thread;
    CUgraph graph;
    CUstream stream = new_stream();
    CU(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    CHECK_EQ(pthread_create(&thread, NULL, allocate_in_mode, &mode_of_thread), 0);
    CHECK_EQ(pthread_join(thread, NULL), 0);
    return cuStreamEndCapture(stream, &graph);
}

TEST(another_thread_breaks_a_capture_unless_it_is_relaxed)
{
    start();
    CHECK_EQ(capture_while_a_thread_allocates(CU_STREAM_CAPTURE_MODE_GLOBAL),
             CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    CU(capture_while_a_thread_allocates(CU_STREAM_CAPTURE_MODE_RELAXED));
}

TEST(waiting_for_the_context_breaks_a_capture_in_any_mode)
{
    CUgraph graph;
    start();
    CUstream stream = new_stream();
    CU(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
    CHECK_EQ(cuCtxSynchronize(), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    CHECK_EQ(cuStreamEndCapture(stream, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}

static void *wait_in_each_way(void *unused)
{
    CUevent event;
    use_device(0);
    CU(cuEventCreate(&event, CU_EVENT_BLOCKING_SYNC));
    CU(cuEventRecord(event, NULL));
    CU(cuEventSynchronize(event));
    CHECK_EQ(counted(SIMGPU_SPINS_OF_OTHER_THREADS), 0);
    CU(cuStreamSynchronize(NULL));
    CU(cuMemcpyDtoHAsync(words, memory, sizeof words, NULL));
    CHECK_EQ(counted(SIMGPU_SPINS_OF_OTHER_THREADS), 2);
    return unused;
}

TEST(only_a_blocking_event_lets_a_thread_sleep)
{
    pthread_t thread;
    start();
    CHECK_EQ(pthread_create(&thread, NULL, wait_in_each_way, NULL), 0);
    CHECK_EQ(pthread_join(thread, NULL), 0);
}

TEST(an_exclusive_gpu_has_one_context)
{
    CUcontext own, primary;
    simgpu()->set("EXCLUSIVE", "1");
    CU(cuInit(0));
    CU(cuCtxCreate(&own, 0, 0));
    CHECK_EQ(cuDevicePrimaryCtxRetain(&primary, 0), CUDA_ERROR_DEVICE_UNAVAILABLE);
    CU(cuCtxDestroy(own));
    CU(cuDevicePrimaryCtxRetain(&primary, 0));
    CHECK_EQ(cuCtxCreate(&own, 0, 0), CUDA_ERROR_DEVICE_UNAVAILABLE);
}
