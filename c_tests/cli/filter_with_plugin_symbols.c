/* The two functions that every HDF5 filter library exports. */

int H5PLget_plugin_type(void)
{
    enum { H5PL_TYPE_FILTER = 0 };
    return H5PL_TYPE_FILTER;
}

const void *H5PLget_plugin_info(void)
{
    return "the filter's class";
}
