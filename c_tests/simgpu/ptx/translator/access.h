/* How a translated kernel reaches memory. Each access is checked, by one comparison that is inline;
 * whatever fails that goes to the driver. The kernel defines SITES and LOCAL_BYTES. */
#include "arithmetic.h"
#include "kernel_abi.h"

static struct ptx_machine machine;
static struct ptx_window windows[SITES + 1];

/* What registers and local memory hold before they are written. */
#define GARBAGE 0xa5a5a5a5a5a5a5a5

#define DECLARE_LOCAL_MEMORY(name)                                                                 \
    __attribute__((unused)) alignas(16) char name[LOCAL_BYTES + 1];                                \
    __builtin_memset(name, (u8)GARBAGE, sizeof name)

/* PTX leaves the result of a division by zero open. */
#define DIVISOR(line, value) ((value) ? (value) : (machine.fault(line, "division by zero"), 1))

/* Whether `offset` is that of one of the first `items` values of `size` bytes. The rotation turns
 * a misaligned offset into a huge index. */
INLINE bool is_among(u64 offset, u32 size, u64 items)
{
    u32 shift = __builtin_ctz(size);
    return __builtin_expect((offset >> shift | offset << (-shift & 63)) < items, true);
}

INLINE void *in_global(u32 site, u32 size, u64 address, u64 stored)
{
    u64 offset = address - windows[site].address;
    if (is_among(offset, size, windows[site].items))
        return windows[site].view + offset;
    return machine.reach(site, address, stored);
}

INLINE void *in_shared(u32 site, u32 size, u64 address, u64 stored)
{
    if (!is_among(address, size, machine.shared_items[__builtin_ctz(size)]))
        machine.reach(site, address, stored);
    return machine.shared + address;
}

/* The driver is asked only so that it reports the fault. */
INLINE void *in_local(u32 site, u32 size, u64 address, char *local)
{
    if (!is_among(address, size, LOCAL_BYTES / size)) {
        machine.reach(site, address, 0);
        __builtin_trap();
    }
    return local + address;
}
