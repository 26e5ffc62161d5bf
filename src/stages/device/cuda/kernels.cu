// Every kernel, as one module. scripts/ptx.sh compiles this file into kernels.ptx.
//
// Each kernel takes one struct, mirrored in ../jobs.rs, and uses only blockIdx.x and threadIdx.x.

#ifdef __CUDACC__
#include "prelude.cuh"
#endif

#include "compare.cuh"
#include "convert.cuh"
#include "copy.cuh"
#include "deflate.cuh"
#include "filters.cuh"
#include "join.cuh"
