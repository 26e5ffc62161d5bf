#ifndef LAUNCH_H
#define LAUNCH_H

#include "support.h"

/* Runs a step of this program on the ranks that the `words` of `launcher` start. The step writes `size`
 * bytes to the file "result", which are moved to `result`. */
void launch_step(enum library library, char **launcher, int words, const char *name, void *result,
                 size_t size);

#endif
