/* The filter of test_plugin.c. Its one parameter is the microseconds that it takes over a chunk. */
#ifndef TEST_PLUGIN_H
#define TEST_PLUGIN_H

#include <stdbool.h>

enum { PLUGIN = 301 };
/* It fails on a chunk that starts with this value. */
#define PLUGIN_REFUSES (-1.0f)

#endif
