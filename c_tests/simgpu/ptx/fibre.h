/* A stack to switch to. On x86-64 a switch takes a few instructions; elsewhere it is swapcontext,
 * which is far slower because it makes a system call. */
#ifndef SIMGPU_FIBRE_H
#define SIMGPU_FIBRE_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/mman.h>

#if __has_include(<valgrind/valgrind.h>)
#include <valgrind/valgrind.h>
#else
#define VALGRIND_STACK_REGISTER(start, end) 0
#endif

#ifdef __x86_64__
struct fibre {
    void *stack_pointer;
    void *frame_pointer;
    void (*resume)(void);
};

/* The compiler saves whichever registers it needs, since all are declared clobbered. */
static inline __attribute__((always_inline)) void switch_fibre(struct fibre *from, struct fibre *to)
{
    __asm__ volatile("lea 1f(%%rip), %%rax\n"
                     "mov %%rsp, 0(%0)\n"
                     "mov %%rbp, 8(%0)\n"
                     "mov %%rax, 16(%0)\n"
                     "mov 0(%1), %%rsp\n"
                     "mov 8(%1), %%rbp\n"
                     "jmp *16(%1)\n"
                     "1:"
                     : "+D"(from), "+S"(to)
                     :
                     : "rax", "rbx", "rcx", "rdx", "r8", "r9", "r10", "r11", "r12", "r13", "r14",
                       "r15", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7",
                       "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15",
                       "memory", "cc");
}

/* The stacks of a block's threads do not all fit in the nearest cache. */
static inline void prefetch_fibre(const struct fibre *fibre)
{
    for (int line = 0; line < 3; line++)
        __builtin_prefetch((const char *)fibre->stack_pointer + 64 * line, 1);
}

static inline void prepare_fibre(struct fibre *fibre, char *stack, size_t bytes, void (*body)(void))
{
    /* As after a call: 8 below a multiple of 16. */
    *fibre = (struct fibre){stack + bytes - 8, NULL, body};
}
#else
#include <ucontext.h>

struct fibre {
    ucontext_t context;
};

static inline void switch_fibre(struct fibre *from, struct fibre *to)
{
    swapcontext(&from->context, &to->context);
}

static inline void prefetch_fibre(const struct fibre *fibre)
{
    (void)fibre;
}

static inline void prepare_fibre(struct fibre *fibre, char *stack, size_t bytes, void (*body)(void))
{
    getcontext(&fibre->context);
    fibre->context.uc_stack.ss_sp = stack;
    fibre->context.uc_stack.ss_size = bytes;
    makecontext(&fibre->context, body, 0);
}
#endif

/* Makes the fibre run `body` when it is first switched to. False if there is no memory. */
static inline bool start_fibre(struct fibre *fibre, void (*body)(void))
{
    /* An odd number of pages, or the stacks would fight for a few sets of the TLB. */
    enum { STACK_BYTES = 33 * 4096 };
    char *stack = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (stack == MAP_FAILED)
        return false;
    (void)VALGRIND_STACK_REGISTER(stack, stack + STACK_BYTES);
    /* Stacks that all began at the same offset in a page would fight for one cache set. */
    static unsigned count;
    prepare_fibre(fibre, stack, STACK_BYTES - 64 - count++ % 64 * 192, body);
    return true;
}

#endif
