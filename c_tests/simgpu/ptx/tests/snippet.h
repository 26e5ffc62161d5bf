/* Small kernels, written as a few lines of PTX. These start with
 *   %r0   the thread's number        %rd0  a zeroed buffer of SNIPPET_BYTES
 *   %r1   the block's number         %rd1  this thread's word in that buffer
 *   %p0   true in thread 0           %rd2  this thread's word in `words`
 * and have 256 bytes of shared memory in `words`, 16 of local memory in `own`, and the registers
 * %p, %rs, %r, %rd, %f and %fd from 0 to 7. */
#ifndef SNIPPET_H
#define SNIPPET_H

#include "../../../gpu/cuda_support.h"

enum { SNIPPET_BYTES = 1024, SNIPPET_MOST_THREADS = 64 };

/* The whole module, whose kernel is named `snippet`. It is also left in snippet.ptx. */
const char *snippet_module(const char *body);
/* Runs the kernel, and gives the buffer's bytes, which last until the next call. */
const void *run_snippet(const char *body, unsigned blocks, unsigned threads);
/* Runs the kernel in a child, which the simulator must abort, and gives the child's stderr. */
const char *last_words_of(const char *body, unsigned blocks, unsigned threads);

#endif
