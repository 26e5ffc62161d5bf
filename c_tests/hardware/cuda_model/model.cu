/* The model's kernel, and the way that it is run: in bursts of steps, which take turns at being
 * launched one by one and as a graph. */
#include "model.h"

#include <cuda_runtime.h>

#define CUDA(call) check((call), #call)

/* A frame takes ROUNDS of two bursts. Each capture stays open for CAPTURE_MS, as it does while an
 * interpreter goes through a step. That is less than a burst, so the GPU never runs out of work. */
enum { ROUNDS = 6, BURST_MS = 20, CAPTURE_MS = 15 };
enum { TRIAL_STEPS = 50, MOST_BURST_STEPS = 400, THREADS = 256 };

static_assert(FRAME_VALUES % THREADS == 0, "the kernel has no check of bounds");
static const size_t frame_bytes = FRAME_VALUES * sizeof(float);

/* Step n reads states[n % 2] and writes the other. */
static float *states[2];
static float *host_frame;
static unsigned steps_done, burst_steps;
/* All work runs on the first. The second only records graphs. */
static cudaStream_t work_stream, capture_stream;

static void check(cudaError_t status, const char *call)
{
    if (status != cudaSuccess)
        QUIT(1, "%s gave %s: %s", call, cudaGetErrorName(status), cudaGetErrorString(status));
}

/* Like a sine, with a period of 256. */
static __device__ float wave(unsigned phase)
{
    float t = (float)(phase % 256) / 128.0f - 1.0f;
    return 4.0f * t * (1.0f - fabsf(t));
}

/* Each value becomes a weighted mean of itself, its neighbours and a moving pattern, so it stays
 * bounded. The pattern also drifts, so no two frames are alike. Every fourth variable is zero in
 * large parts, as rain is. */
static __global__ void take_step(const float *now, float *next, unsigned step)
{
    unsigned at = blockIdx.x * THREADS + threadIdx.x;
    unsigned x = at % COLUMNS, y = at / COLUMNS % ROWS, plane = at / (ROWS * COLUMNS);
    const float *row = now + (at - x), *column = now + (at - y * COLUMNS);
    float around = row[(x + 1) % COLUMNS] + row[(x + COLUMNS - 1) % COLUMNS] +
                   column[(y + 1) % ROWS * COLUMNS] + column[(y + ROWS - 1) % ROWS * COLUMNS];
    float pattern = 12.0f * wave(x + y + step) * wave(2 * y + 7 * plane) +
                    3.0f * wave(5 * x - 3 * y + plane) + 1e-4f * (float)step;
    bool is_rain = plane / LEVELS % 4 == 3;
    float value = 0.4f * now[at] + 0.125f * around + 0.1f * (pattern + (is_rain ? -2.0f : 280.0f));
    next[at] = fmaxf(value, 0.0f);
}

/* Launches `count` steps from number `first`, and stops at an error. */
static cudaError_t launch_steps(cudaStream_t stream, unsigned first, unsigned count)
{
    cudaError_t status = cudaSuccess;
    for (unsigned step = first; step < first + count && status == cudaSuccess; step++) {
        take_step<<<FRAME_VALUES / THREADS, THREADS, 0, stream>>>(states[step % 2],
                                                                  states[(step + 1) % 2], step);
        status = cudaGetLastError();
    }
    return status;
}

static unsigned steps_in_a_burst(void)
{
    cudaEvent_t start, end;
    float milliseconds = 0;
    CUDA(cudaEventCreate(&start));
    CUDA(cudaEventCreate(&end));
    CUDA(cudaEventRecord(start, work_stream));
    CUDA(launch_steps(work_stream, steps_done, TRIAL_STEPS));
    CUDA(cudaEventRecord(end, work_stream));
    CUDA(cudaEventSynchronize(end));
    CUDA(cudaEventElapsedTime(&milliseconds, start, end));
    CUDA(cudaEventDestroy(start));
    CUDA(cudaEventDestroy(end));
    float steps = 1.0f + TRIAL_STEPS * BURST_MS / milliseconds;
    return steps < MOST_BURST_STEPS ? (unsigned)steps : (unsigned)MOST_BURST_STEPS;
}

void model_start(void)
{
    int devices = 0;
    cudaError_t status = cudaGetDeviceCount(&devices);
    if (status != cudaSuccess || devices == 0)
        QUIT(SKIPPED, "the CUDA runtime finds no GPU (%s)", cudaGetErrorString(status));
    CUDA(cudaSetDevice(0));
    CUDA(cudaStreamCreateWithFlags(&work_stream, cudaStreamNonBlocking));
    CUDA(cudaStreamCreateWithFlags(&capture_stream, cudaStreamNonBlocking));
    CUDA(cudaMalloc(&states[0], frame_bytes));
    CUDA(cudaMalloc(&states[1], frame_bytes));
    CUDA(cudaMallocHost(&host_frame, frame_bytes));
    model_rewind();
    burst_steps = steps_in_a_burst();

    /* One frame brings the GPU's clocks up, and starts whatever graphs need. */
    struct captures captures = {0, 0};
    model_rewind();
    model_advance(&captures);
    if (captures.broken > 0)
        QUIT(1, "a graph capture broke before there was any output");
}

void model_rewind(void)
{
    CUDA(cudaMemsetAsync(states[0], 0, frame_bytes, work_stream));
    CUDA(launch_steps(work_stream, 0, TRIAL_STEPS));
    CUDA(cudaStreamSynchronize(work_stream));
    steps_done = TRIAL_STEPS;
}

/* Queues two bursts. Returns the graph of the second, or null if its capture was broken.
 *
 * In global mode, a wait or an allocation on any thread of the process breaks the capture. A launch
 * on another stream does not. */
static cudaGraphExec_t queue_round(void)
{
    unsigned first = steps_done, first_captured = first + burst_steps;
    steps_done += 2 * burst_steps;

    cudaGraph_t graph = NULL;
    CUDA(cudaStreamBeginCapture(capture_stream, cudaStreamCaptureModeGlobal));
    CUDA(launch_steps(work_stream, first, burst_steps));
    cudaError_t launched = launch_steps(capture_stream, first_captured, burst_steps);
    usleep(CAPTURE_MS * 1000);
    cudaError_t ended = cudaStreamEndCapture(capture_stream, &graph);
    if (ended == cudaErrorStreamCaptureInvalidated) {
        /* The runtime would otherwise give this error again, for the next launch. */
        (void)cudaGetLastError();
        CUDA(launch_steps(work_stream, first_captured, burst_steps));
        return NULL;
    }
    check(launched, "a launch into a capture");
    check(ended, "cudaStreamEndCapture");

    cudaGraphExec_t executable = NULL;
    CUDA(cudaGraphInstantiateWithFlags(&executable, graph, 0));
    CUDA(cudaGraphDestroy(graph));
    CUDA(cudaGraphLaunch(executable, work_stream));
    return executable;
}

void model_advance(struct captures *captures)
{
    cudaGraphExec_t graphs[ROUNDS];
    for (int round = 0; round < ROUNDS; round++)
        graphs[round] = queue_round();
    CUDA(cudaStreamSynchronize(work_stream));
    for (int round = 0; round < ROUNDS; round++) {
        captures->begun++;
        if (graphs[round])
            CUDA(cudaGraphExecDestroy(graphs[round]));
        else
            captures->broken++;
    }
}

const float *model_frame(void)
{
    return states[steps_done % 2];
}

const float *model_frame_on_host(void)
{
    CUDA(cudaMemcpyAsync(host_frame, model_frame(), frame_bytes, cudaMemcpyDeviceToHost,
                         work_stream));
    CUDA(cudaStreamSynchronize(work_stream));
    return host_frame;
}
