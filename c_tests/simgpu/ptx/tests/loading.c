/* What cuModuleLoadData refuses, and how it keeps its translations. */
#include "snippet.h"

#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static void check_refused(const char *module, const char *cause)
{
    CUmodule loaded;
    capture_stderr();
    CUresult status = cuModuleLoadData(&loaded, module);
    const char *message = captured_stderr();
    if (status != CUDA_ERROR_INVALID_PTX || !strstr(message, cause))
        FAIL("status %d and \"%s\", not \"%s\", for\n%s", status, message, cause, module);
}

TEST(an_unknown_or_malformed_instruction_is_invalid_ptx)
{
    static const char *const cases[][2] = {
        {"adb.s32 %r2, %r0, 1;", "line 12: adb.s32: the simulator has no such instruction"},
        {"add.s33 %r2, %r0, 1;", "no such instruction"},
        {"add.s32.lo %r2, %r0, 1;", "no such instruction"},
        {"bar.sync 16;", "no such instruction"},
        {"add.s32 %r2, %r0;", "takes 3 operands"},
        {"add.s32 %r2, %r0 1;", "expected ,"},
        {"add.s32 %r2, %r0, 1", "expected ,"},
        {"add.s32 %r2, %r0, 1x;", "expected an integer"},
        {"add.s32 %r8, %r0, 1;", "%r8 is not a register"},
        {"add.s32 1, %r0, 1;", "1 is not a register"},
        {"add.s32 %r2, %rd0, 1;", "%rd0 is a .b64"},
        {"add.s32 %r2, %f0, 1;", "%f0 is a .f32"},
        {"ld.global.u64 %r2, [%rd0];", "%r2 is a .b32"},
        {"@%r0 ret;", "%r0 is a .b32"},
        {"bra nowhere;", "nowhere is not a label"},
        {"twice: twice:", "twice is defined twice"},
        {"ld.global.v2.u32 {%r2}, [%rd0];", "a vector of 2"},
        {"ld.global.u32 %r2, [words];", "no address in global memory"},
        {"ld.param.u32 %r2, [buffer+8];", "outside buffer"},
        {".shared .b8 more[49152];", "over 49152 bytes of shared memory"},
    };
    use_device(0);
    for (size_t i = 0; i < LENGTH(cases); i++)
        check_refused(snippet_module(cases[i][0]), cases[i][1]);
    const char *whole = snippet_module("");
    check_refused(text("%.*s", (int)strlen(whole) - 2, whole), "not the end");
    check_refused(text(".version 8.1%s", strchr(whole, '\n')), "newer");
    CHECK_EQ(counted(SIMGPU_MODULES), 0);
}

static void check_stores(unsigned value)
{
    const unsigned *words = run_snippet(text("st.global.u32 [%%rd0], %u;", value), 1, 1);
    CHECK_EQ(words[0], value);
}

/* Puts a `cc` first in the PATH that adds a byte to the file `compiled` each time that it runs. */
static void count_compilations(void)
{
    const char *path = text("%s", getenv("PATH"));
    const char *script = text("#!/bin/sh\necho >>compiled\nPATH='%s' exec cc \"$@\"\n", path);
    write_file("cc", script, strlen(script));
    CHECK_EQ(chmod("cc", 0755), 0);
    write_file("compiled", "", 0);
    setenv("PATH", text(".:%s", path), 1);
}

static size_t compilations(void)
{
    size_t count;
    free(read_file("compiled", &count));
    return count;
}

TEST(a_text_is_compiled_once_however_many_processes_load_it)
{
    int children[6];
    setenv("SIMGPU_CACHE", "cache", 1);
    count_compilations();
    for (size_t i = 0; i < LENGTH(children); i++) {
        if ((children[i] = fork()) == 0) {
            check_stores(1);
            _exit(0);
        }
    }
    for (size_t i = 0; i < LENGTH(children); i++)
        CHECK_EQ(wait_for(children[i]), 0);
    check_stores(1);
    CHECK_EQ(compilations(), 1);
    check_stores(2);
    CHECK_EQ(compilations(), 2);
}

TEST(the_embedded_ptx_loads_without_the_translator)
{
    CUmodule module;
    CUfunction kernel;
    struct rusage children;
    use_device(0);
    CU(cuModuleLoadData(&module, read_file(getenv("EMBEDDED_PTX"), NULL)));
    CU(cuModuleGetFunction(&kernel, module, "ncgds_deflate"));
    CHECK_EQ(getrusage(RUSAGE_CHILDREN, &children), 0);
    CHECK_EQ(children.ru_minflt, 0);
}

TEST(a_cache_that_others_can_write_to_is_not_used)
{
    CHECK_EQ(mkdir("cache", 0700) || chmod("cache", 0777), 0);
    setenv("SIMGPU_CACHE", "cache", 1);
    CHECK(strstr(last_words_of("", 1, 1), "other users can write"));
    CHECK_EQ(rmdir("cache"), 0);
}
