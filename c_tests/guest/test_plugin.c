/* An HDF5 plugin that inverts every byte and appends a mark. Like real ones, it allocates through
 * HDF5 and reports to its error stack. */
#include "test_plugin.h"

#include <H5PLextern.h>
#include <unistd.h>

enum { MARK = 0x5a };

static size_t refuse(void **buffer)
{
    H5Epush2(H5E_DEFAULT, __FILE__, __func__, __LINE__, H5E_ERR_CLS, H5E_PLINE, H5E_CANTFILTER,
             "refused");
    H5free_memory(*buffer);
    *buffer = NULL;
    return 0;
}

static size_t invert(unsigned flags, size_t count, const unsigned parameters[], size_t bytes,
                     size_t *capacity, void **buffer)
{
    const unsigned char *from = *buffer;
    bool undoing = flags & H5Z_FLAG_REVERSE;
    if (count != 1 || (undoing && from[--bytes] != MARK))
        return refuse(buffer);
    if (!undoing && *(float *)*buffer == PLUGIN_REFUSES)
        return refuse(buffer);
    usleep(parameters[0]);

    unsigned char *to = H5resize_memory(H5allocate_memory(1, true), bytes + 1);
    for (size_t i = 0; i < bytes; i++)
        to[i] = ~from[i];
    to[bytes] = MARK;
    H5free_memory(*buffer);
    *buffer = to;
    *capacity = bytes + 1;
    return bytes + !undoing;
}

H5PL_type_t H5PLget_plugin_type(void)
{
    return H5PL_TYPE_FILTER;
}

const void *H5PLget_plugin_info(void)
{
    static const H5Z_class2_t class = {
        H5Z_CLASS_T_VERS, PLUGIN, 1, 1, "invert", NULL, NULL, invert};
    return &class;
}
