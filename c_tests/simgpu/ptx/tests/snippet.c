#include "snippet.h"

#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

const char *snippet_module(const char *body)
{
    const char *module = text(".version 8.0\n.target sm_70\n.address_size 64\n"
                              ".visible .entry snippet(.param .u64 buffer) .maxntid %d {\n"
                              ".reg .pred %%p<8>; .reg .b16 %%rs<8>; .reg .b32 %%r<8>;\n"
                              ".reg .b64 %%rd<8>; .reg .f32 %%f<8>; .reg .f64 %%fd<8>;\n"
                              ".shared .align 16 .b8 words[256]; .local .align 16 .b8 own[16];\n"
                              "mov.u32 %%r0, %%tid.x; mov.u32 %%r1, %%ctaid.x;\n"
                              "setp.eq.u32 %%p0, %%r0, 0; mul.wide.u32 %%rd3, %%r0, 4;\n"
                              "ld.param.u64 %%rd0, [buffer]; add.u64 %%rd1, %%rd0, %%rd3;\n"
                              "mov.u64 %%rd2, words; add.u64 %%rd2, %%rd2, %%rd3;\n"
                              "%s\nret;\n}\n",
                              SNIPPET_MOST_THREADS, body);
    write_file("snippet.ptx", module, strlen(module));
    return module;
}

const void *run_snippet(const char *body, unsigned blocks, unsigned threads)
{
    static uint64_t bytes[SNIPPET_BYTES / 8];
    CUmodule module;
    CUfunction kernel;
    use_device(0);
    CUdeviceptr buffer = (CUdeviceptr)device_new(SNIPPET_BYTES);
    CU(cuMemsetD32Async(buffer, 0, SNIPPET_BYTES / 4, NULL));
    CU(cuModuleLoadData(&module, snippet_module(body)));
    CU(cuModuleGetFunction(&kernel, module, "snippet"));
    CU(cuLaunchKernel(kernel, blocks, 1, 1, threads, 1, 1, 0, NULL, (void *[]){&buffer}, NULL));
    CU(cuMemcpyDtoH(bytes, buffer, SNIPPET_BYTES));
    CU(cuModuleUnload(module));
    CU(cuMemFree(buffer));
    return bytes;
}

const char *last_words_of(const char *body, unsigned blocks, unsigned threads)
{
    capture_stderr();
    int child = fork();
    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        run_snippet(body, blocks, threads);
        _exit(0);
    }
    int status = wait_for(child);
    const char *message = captured_stderr();
    if (status != 128 + SIGABRT)
        FAIL("status %d and \"%s\", not an abort, for %s", status, message, body);
    return message;
}
