/* A waiting rank of MPICH spins, and has no setting against that. With more ranks than cores, each
 * collective call would then take a time slice. This stands in front of the call that it spins on,
 * and gives the core away. */
#include <dlfcn.h>
#include <sched.h>

unsigned ucp_worker_progress(void *worker)
{
    static __typeof__(ucp_worker_progress) *real;
    if (!real)
        real = dlsym(RTLD_NEXT, "ucp_worker_progress");
    unsigned events = real(worker);
    if (events == 0)
        sched_yield();
    return events;
}
