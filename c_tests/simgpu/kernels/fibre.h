// A stack to switch to. On x86-64 a switch takes a few instructions; elsewhere it is swapcontext,
// which is far slower because it makes a system call.
#pragma once

#include <stddef.h>
#include <sys/mman.h>

#ifndef __x86_64__
#include <ucontext.h>
#endif

#if __has_include(<valgrind/valgrind.h>)
#include <valgrind/valgrind.h>
#else
#define VALGRIND_STACK_REGISTER(start, end) 0
#endif

class Fibre {
  public:
    // Makes the fibre run `main` when it is first switched to. False if there is no memory.
    bool start_once(void (*main)()) {
        if (started) {
            return true;
        }
        void *memory = mmap(nullptr, STACK_BYTES, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
        if (memory == MAP_FAILED) {
            return false;
        }
        char *stack = static_cast<char *>(memory);
        (void)VALGRIND_STACK_REGISTER(stack, stack + STACK_BYTES);
        // Stacks that all began at the same offset in a page would fight for one cache set.
        static unsigned count;
        prepare(stack, STACK_BYTES - 64 - count++ % 64 * 192, main);
        return started = true;
    }

#ifdef __x86_64__
    // The compiler saves whichever registers it needs, since all are declared clobbered.
    __attribute__((always_inline)) void switch_to(Fibre &next) {
        Context *from = &context;
        Context *to = &next.context;
        asm volatile("lea 1f(%%rip), %%rax\n"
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

  private:
    struct Context {
        void *stack_pointer;
        void *frame_pointer;
        void (*resume)();
    };

    void prepare(char *stack, size_t bytes, void (*main)()) {
        // As after a call: 8 below a multiple of 16.
        context = Context{stack + bytes - 8, nullptr, main};
    }
#else
    void switch_to(Fibre &next) {
        swapcontext(&context, &next.context);
    }

  private:
    using Context = ucontext_t;

    void prepare(char *stack, size_t bytes, void (*main)()) {
        getcontext(&context);
        context.uc_stack.ss_sp = stack;
        context.uc_stack.ss_size = bytes;
        makecontext(&context, main, 0);
    }
#endif

    // An odd number of pages, or the stacks would fight for a few sets of the TLB.
    static constexpr size_t STACK_BYTES = 33 * 4096;
    Context context;
    bool started;
};
