/* The HDF5 plugin, which hands HDF5 the file driver of libncgds.so.
 *
 * Every HDF5 filter has these two functions too, and some programs call them on a filter that they
 * link. Inside the shim, which comes first in a process, ours would take their place.
 *
 * The shim is loaded by hand, because the loader's $ORIGIN does not follow a link to this file from
 * another plugin folder. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SHIM "libncgds.so.0"

/* The shim that was installed with this plugin, two folders up. */
static void *open_own_shim(void)
{
    static const char anchor;
    Dl_info self;
    char *plugin = dladdr(&anchor, &self) ? realpath(self.dli_fname, NULL) : NULL;
    if (!plugin)
        return NULL;
    *strrchr(plugin, '/') = '\0';
    char *path;
    void *shim = NULL;
    if (asprintf(&path, "%s/../../" SHIM, plugin) >= 0) {
        shim = dlopen(path, RTLD_LAZY);
        free(path);
    }
    free(plugin);
    return shim;
}

int H5PLget_plugin_type(void)
{
    enum { H5PL_TYPE_VFD = 2 };
    return H5PL_TYPE_VFD;
}

const void *H5PLget_plugin_info(void)
{
    /* A process must have one shim, so one that is preloaded or linked comes first. */
    void *shim = dlopen(SHIM, RTLD_LAZY | RTLD_NOLOAD);
    if (!shim)
        shim = open_own_shim();
    if (!shim)
        shim = dlopen(SHIM, RTLD_LAZY);
    const void *(*driver_class)(void) = shim ? dlsym(shim, "ncgds_hdf5_driver_class") : NULL;
    dlerror();
    if (driver_class)
        return driver_class();
    fputs("ncgds: the HDF5 plugin finds no " SHIM " of its own release; "
          "set HDF5_PLUGIN_PATH to the folder ncgds/plugin beside that library\n", stderr);
    return NULL;
}
