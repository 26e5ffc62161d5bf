# Builds the HDF5 plugin as the target `ncgds_plugin`, in the folder NCGDS_PLUGIN_DIR. HDF5 loads
# every library in a plugin folder, so that one holds nothing else.

set(NCGDS_PLUGIN_DIR "${PROJECT_BINARY_DIR}/lib/ncgds/plugin")

# In a build tree of release 0.1.0 the plugin is a link to the shim, which must not be written to.
if(IS_SYMLINK "${NCGDS_PLUGIN_DIR}/libncgds.so")
    file(REMOVE "${NCGDS_PLUGIN_DIR}/libncgds.so")
endif()

add_library(ncgds_plugin MODULE src/plugin/hdf5_plugin.c)
target_compile_options(ncgds_plugin PRIVATE -Wall -Wextra "$<$<BOOL:${NCGDS_WERROR}>:-Werror>")
target_link_libraries(ncgds_plugin PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(ncgds_plugin PROPERTIES
    OUTPUT_NAME ncgds LIBRARY_OUTPUT_DIRECTORY "${NCGDS_PLUGIN_DIR}")
add_dependencies(ncgds ncgds_plugin)
