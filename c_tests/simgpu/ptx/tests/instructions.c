/* Instructions give PTX's results, above all where those differ from C's. The table relies on
 * nothing that PTX leaves open, so a real GPU can judge it too. */
#include "snippet.h"

#define NAN64 "0d7FF8000000000001"

/* Each case sets %rd4, or else %r4, %rs4 or %p4. */
static const struct {
    const char *instructions;
    uint64_t expected;
} cases[] = {
    {"add.s32 %r4, 2147483647, 1;", 0x80000000},
    {"sub.s64 %rd4, 0, 1;", UINT64_MAX},
    {"mul.lo.u16 %rs4, 65535, 65535;", 1},
    {"mul.hi.u64 %rd4, -1, -1;", UINT64_MAX - 1},
    {"mul.hi.s32 %r4, -1, 2;", 0xffffffff},
    {"mul.wide.u32 %rd4, -1, 2;", 0x1fffffffe},
    {"mul.wide.s32 %rd4, -1, 2;", UINT64_MAX - 1},
    {"mad.lo.s32 %r4, 3, -4, 20;", 8},
    {"div.u32 %r4, -1, 16;", 0x0fffffff},
    {"rem.u64 %rd4, -1, 10;", 5},
    {"min.u32 %r4, -1, 1;", 1},
    {"min.s32 %r4, -1, 1;", 0xffffffff},
    {"max.s16 %rs4, -1, 1;", 1},
    {"abs.s32 %r4, -5;", 5},
    {"neg.s32 %r4, 5;", 0xfffffffb},

    {"not.b16 %rs4, 1;", 0xfffe},
    {"mov.pred %p5, -1; not.pred %p4, %p5;", 0},
    {"mov.pred %p5, -1; xor.pred %p4, %p5, %p0;", 0},
    {"shl.b32 %r4, 1, 32;", 0},
    {"shl.b16 %rs4, 3, 15;", 0x8000},
    {"shr.u64 %rd4, -1, 64;", 0},
    {"shr.s32 %r4, -8, 1;", 0xfffffffc},
    {"shr.s32 %r4, -8, 100;", 0xffffffff},
    {"shf.l.wrap.b32 %r4, 0x89abcdef, 0x01234567, 36;", 0x12345678},
    {"shf.r.wrap.b32 %r4, 0x89abcdef, 0x01234567, 36;", 0x789abcde},
    {"clz.b32 %r4, 0;", 32},
    {"clz.b64 %r4, 1;", 63},
    {"popc.b64 %r4, -2;", 63},
    {"bfind.shiftamt.u32 %r4, 0;", 0xffffffff},
    {"bfind.shiftamt.u32 %r4, 5;", 29},
    {"bfind.u32 %r4, 0;", 0xffffffff},
    {"bfind.u32 %r4, 5;", 2},
    {"dp4a.u32.u32 %r4, 0xff030201, 0xff060504, 7;", 255 * 255 + 18 + 10 + 4 + 7},
    {"brev.b32 %r4, 6;", 0x60000000},
    {"bfi.b64 %rd4, 0x1f0, -1, 56, 8;", 0xf0ffffffffffffff},
    {"bfi.b32 %r4, -1, 0, 28, 8;", 0xf0000000},
    {"prmt.b32 %r4, 0x33221180, 0x77665544, 0x9871;", 0x00ff7711},

    {"setp.lt.s32 %p4, -1, 0;", 1},
    {"setp.lt.u32 %p4, -1, 0;", 0},
    {"setp.ne.f64 %p4, " NAN64 ", 0d0000000000000000;", 0},
    {"setp.geu.f64 %p4, " NAN64 ", 0d0000000000000000;", 1},
    {"mov.u32 %r4, 1; @!%p0 mov.u32 %r4, 2;", 1},
    {"mov.u32 %r4, 1; @%p0 bra over; mov.u32 %r4, 2; over:", 1},

    {"mov.u32 %r5, 0x180; cvt.s32.s8 %r4, %r5;", 0xffffff80},
    {"cvt.u64.s32 %rd4, -1;", UINT64_MAX},
    {"cvt.s64.u32 %rd4, -1;", 0xffffffff},
    {"cvt.rn.f32.u64 %r4, 0x8000008000000001;", 0x5f000001},
    {"cvt.rn.f32.f64 %r4, 0d3FF0000010000000;", 0x3f800000},
    {"cvt.f64.f32 %rd4, 0f00000001;", 0x36a0000000000000},
    {"cvt.rmi.f64.f64 %rd4, 0dBFF8000000000000;", 0xc000000000000000},
    {"cvt.rni.s32.f32 %r4, 0f40200000;", 2},
    {"cvt.rzi.s32.f64 %r4, 0dBFF8000000000000;", 0xffffffff},
    {"cvt.rzi.s32.f64 %r4, 0d41E0000000000000;", 0x7fffffff},
    {"cvt.rzi.s64.f64 %rd4, 0dFFF0000000000000;", 0x8000000000000000},
    {"cvt.rzi.u32.f64 %r4, 0dBFF8000000000000;", 0},
    {"cvt.rzi.u64.f64 %rd4, 0d43F0000000000000;", UINT64_MAX},
    {"div.rn.f32 %r4, 0f3F800000, 0f40400000;", 0x3eaaaaab},
    {"abs.f64 %rd4, 0d8000000000000000;", 0},

    {"st.shared.u8 [words], 0x80; ld.shared.s8 %r4, [words];", 0xffffff80},
    {"st.local.u32 [own+4], -1; ld.local.u16 %rd4, [own+6];", 0xffff},
    {"mov.u32 %r5, 2; st.shared.v2.u32 [%rd2], {%r0, %r5}; ld.shared.u64 %rd4, [%rd2];", 2ul << 32},
    {"st.shared.u32 [words], 7; atom.shared.add.u32 %r4, [words], 2;", 7},
    {"atom.shared.max.s32 %r5, [words], -1; ld.shared.u32 %r4, [words];", 9},
};

static const char *widening(const char *instructions)
{
    return strstr(instructions, "%rd4")  ? ""
           : strstr(instructions, "%r4")  ? "cvt.u64.u32 %rd4, %r4;"
           : strstr(instructions, "%rs4") ? "cvt.u64.u16 %rd4, %rs4;"
                                          : "selp.u64 %rd4, 1, 0, %p4;";
}

TEST(instructions_give_the_results_of_ptx)
{
    const char *body = "";
    for (size_t i = 0; i < LENGTH(cases); i++)
        body = text("%s%s %s st.global.u64 [%%rd0+%zu], %%rd4;\n", body, cases[i].instructions,
                    widening(cases[i].instructions), 8 * i);
    const uint64_t *results = run_snippet(body, 1, 1);
    for (size_t i = 0; i < LENGTH(cases); i++) {
        if (results[i] != cases[i].expected)
            FAIL("%s gave %#lx, not %#lx", cases[i].instructions, results[i], cases[i].expected);
    }
}

TEST(a_launch_has_three_dimensions_and_its_bounds)
{
    /* Each thread adds 10 * ntid.y + nctaid.z to the word that its coordinates give. */
    const char *body = "mov.u32 %r2, %tid.y; mad.lo.u32 %r0, %r2, 2, %r0;"
                       "mov.u32 %r2, %tid.z; mad.lo.u32 %r0, %r2, 6, %r0;"
                       "mad.lo.u32 %r0, %r1, 12, %r0;"
                       "mov.u32 %r2, %ctaid.y; mad.lo.u32 %r0, %r2, 36, %r0;"
                       "mov.u32 %r2, %ctaid.z; mad.lo.u32 %r0, %r2, 72, %r0;"
                       "mul.wide.u32 %rd3, %r0, 4; add.u64 %rd3, %rd3, %rd0;"
                       "mov.u32 %r2, %ntid.y; mov.u32 %r3, %nctaid.z; mad.lo.u32 %r2, %r2, 10, %r3;"
                       "atom.global.add.u32 %r2, [%rd3], %r2;";
    uint32_t counts[12 * 12];
    CUmodule module;
    CUfunction kernel;
    use_device(0);
    CUdeviceptr buffer = (CUdeviceptr)device_new(sizeof counts);
    void *params[] = {&buffer};
    CU(cuMemsetD32Async(buffer, 0, LENGTH(counts), NULL));
    CU(cuModuleLoadData(&module, snippet_module(body)));
    CHECK_EQ(cuModuleGetFunction(&kernel, module, "snip"), CUDA_ERROR_NOT_FOUND);
    CU(cuModuleGetFunction(&kernel, module, "snippet"));
    CHECK(cuLaunchKernel(kernel, 1, 1, 1, SNIPPET_MOST_THREADS + 1, 1, 1, 0, NULL, params, NULL));
    CU(cuLaunchKernel(kernel, 3, 2, 2, 2, 3, 2, 0, NULL, params, NULL));
    CU(cuMemcpyDtoH(counts, buffer, sizeof counts));
    for (size_t i = 0; i < LENGTH(counts); i++)
        CHECK_EQ(counts[i], 32);
}
