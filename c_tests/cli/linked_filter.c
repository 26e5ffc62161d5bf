/* Some programs link an HDF5 filter, and register what its H5PLget_plugin_info gives them. */
#include "support.h"

int H5PLget_plugin_type(void);
const void *H5PLget_plugin_info(void);

TEST(a_program_gets_the_plugin_functions_of_the_filter_that_it_links)
{
    CHECK(shim_is_loaded());
    CHECK_EQ(H5PLget_plugin_type(), 0);
    CHECK(strcmp(H5PLget_plugin_info(), "the filter's class") == 0);
}
