/* The rules that hold while a stream is captured into a graph. No graph is made: work that is queued
 * on the stream runs as usual. One stream at a time can be captured. */
#include "internal.h"

static _Thread_local int mode_of_thread = CU_STREAM_CAPTURE_MODE_GLOBAL;

static struct capture {
    CUstream stream;
    int mode;
    /* That of the thread that has begun it. */
    const int *mode_of_thread;
    bool is_broken;
} capture;

static CUresult break_capture_if(bool is_forbidden)
{
    capture.is_broken |= is_forbidden;
    return is_forbidden ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : CUDA_SUCCESS;
}

CUresult unsafe_during_capture(void)
{
    if (!capture.stream || mode_of_thread == CU_STREAM_CAPTURE_MODE_RELAXED)
        return CUDA_SUCCESS;
    if (capture.mode_of_thread == &mode_of_thread)
        return break_capture_if(capture.mode != CU_STREAM_CAPTURE_MODE_RELAXED);
    return break_capture_if(capture.mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
                            mode_of_thread == CU_STREAM_CAPTURE_MODE_GLOBAL);
}

CUresult forbidden_during_capture_in(CUcontext context)
{
    return break_capture_if(capture.stream && capture.stream->context == context);
}

CUresult cuThreadExchangeStreamCaptureMode(int *mode)
{
    API(INIT);
    VALID(*mode >= CU_STREAM_CAPTURE_MODE_GLOBAL && *mode <= CU_STREAM_CAPTURE_MODE_RELAXED);
    int before = mode_of_thread;
    mode_of_thread = *mode;
    *mode = before;
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, int mode)
{
    API(INIT);
    TRY(resolve_stream(&stream));
    REQUIRE(stream->kind != LEGACY, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    REQUIRE(!capture.stream, CUDA_ERROR_ILLEGAL_STATE);
    capture = (struct capture){stream, mode, &mode_of_thread, false};
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph)
{
    API(INIT);
    TRY(resolve_stream(&stream));
    REQUIRE(capture.stream == stream, CUDA_ERROR_ILLEGAL_STATE);
    capture.stream = NULL;
    *graph = capture.is_broken ? NULL : (CUgraph)&capture;
    return capture.is_broken ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph)
{
    API(INIT);
    VALID(graph);
    return CUDA_SUCCESS;
}
