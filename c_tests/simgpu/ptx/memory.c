/* The accesses that a kernel cannot settle by itself: see translator/access.h. In lockstep, or when
 * races are checked, that is all those to global and shared memory. */
#include "running.h"

#include <string.h>

static bool sees_every_access(void)
{
    return running.in_lockstep || running.checks_races;
}

void prepare_memory(void)
{
    const struct ptx_kernel *kernel = running.launch.kernel;
    memset(kernel->windows, 0, kernel->site_count * sizeof *kernel->windows);
    for (int i = 0; i < PTX_ACCESS_SIZES; i++)
        kernel->machine->shared_items[i] = sees_every_access() ? 0 : kernel->shared_bytes >> i;
}

static char *reach_global(const struct ptx_site *site, struct ptx_window *window, uint64_t address)
{
    struct ptx_buffer buffer;
    const char *fault = running.launch.find_buffer(address, site->size, &buffer);
    if (fault)
        kernel_fault(site->line, "%u bytes at %#lx %s", site->size, address, fault);
    if (!sees_every_access()) {
        uint64_t padding = -buffer.address % site->size;
        *window = (struct ptx_window){buffer.address + padding,
                                      (buffer.size - padding) / site->size, buffer.view + padding};
    }
    return buffer.view + (address - buffer.address);
}

void *reach(uint32_t index, uint64_t address, uint64_t stored)
{
    static const char *const spaces[] = {"global", "shared", "local"};
    const struct ptx_kernel *kernel = running.launch.kernel;
    const struct ptx_site *site = &kernel->sites[index];
    if (address & (site->size - 1))
        kernel_fault(site->line, "%u bytes at %#lx in %s memory are misaligned", site->size,
                     address, spaces[site->space]);

    char *bytes;
    if (site->space == PTX_GLOBAL)
        bytes = reach_global(site, &kernel->windows[index], address);
    else if (site->space == PTX_SHARED && address < kernel->shared_bytes &&
             site->size <= kernel->shared_bytes - address)
        bytes = kernel->machine->shared + address;
    else
        kernel_fault(site->line, "%u bytes at %#lx are outside %s memory", site->size, address,
                     spaces[site->space]);

    if (running.in_lockstep)
        wait_for_warp(site->line);
    if (running.checks_races)
        check_for_race(site, address,
                       site->access == PTX_STORE && memcmp(bytes, &stored, site->size) == 0);
    return bytes;
}
