# Files that other writers made, and other code in the process that uses the same libraries.

foreach(program shared_storage unusual_shapes filter_masks late_fill held_by_hdf5 created_alike)
    ncgds_test(${program} SOURCES ${program}.c transcript.c plain_hdf5.c LIBRARIES hdf5
        STACKS system conda-2.x MEMORY host simulator)
endforeach()
ncgds_test(beside_hdf5 SOURCES beside_hdf5.c transcript.c plain_hdf5.c LIBRARIES hdf5)
ncgds_test(beside_hdf5 PROGRAM beside_hdf5 STACKS system MEMORY simulator)
ncgds_test(dlsym_callers STACKS serial conda-4.7.4)
ncgds_test(failing_filter LIBRARIES hdf5)

ncgds_expand_stacks(stacks serial)
foreach(stack IN LISTS stacks)
    if(stack IN_LIST NCGDS_FOUND_STACKS)
        add_library(${stack}.test_plugin MODULE test_plugin.c)
        ncgds_test_flags(${stack}.test_plugin)
        target_link_libraries(${stack}.test_plugin PRIVATE netcdf-${stack} hdf5-${stack})
        set_target_properties(${stack}.test_plugin PROPERTIES OUTPUT_NAME test_plugin
            LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/stacks/${stack}/plugins")
    endif()
endforeach()
ncgds_test(foreign_filters LIBRARIES hdf5 ENV TEST_PLUGIN_DIR=<BIN>/plugins)
ncgds_test(foreign_filters PROGRAM foreign_filters STACKS conda-2.x MEMORY simulator
    ENV TEST_PLUGIN_DIR=<BIN>/plugins)

ncgds_test(registered_filter LIBRARIES hdf5 ENV TEST_PLUGIN_DIR=<BIN>/plugins)

ncgds_script_test(other_libraries other_libraries.py STACKS system)

ncgds_test(strings_opened_twice STACKS serial conda-1.14.3)

ncgds_test(parallel_link SOURCES parallel_link.c plain_hdf5.c LIBRARIES hdf5
    STACKS mpi MEMORY simulator
    LAUNCHER "${PROJECT_SOURCE_DIR}/c_tests/mpi/run-ranks" <MPIEXEC> 3)

set(two_ranks "${PROJECT_SOURCE_DIR}/c_tests/mpi/run-ranks" <MPIEXEC> 2)
ncgds_test(missing_chunks SOURCES missing_chunks.c sparse_file.c plain_hdf5.c LIBRARIES hdf5
    STACKS serial conda-1.14.3 conda-4.7.4)
ncgds_test(parallel_missing_chunks SOURCES parallel_missing_chunks.c sparse_file.c plain_hdf5.c
    LIBRARIES hdf5 STACKS mpi LAUNCHER ${two_ranks})
add_library(mock_later_hdf5 MODULE mock_later_hdf5.c)
ncgds_test_flags(mock_later_hdf5)
# A later HDF5 may rename the function that misses chunks, or report damage from it too.
foreach(function renamed chunk_direct_read)
    set(mock env "LD_AUDIT=$<TARGET_FILE:mock_later_hdf5>" MOCK_HDF5_FUNCTION=H5D__${function})
    ncgds_test(missing_chunks_in_${function} PROGRAM missing_chunks WRAPPER ${mock})
    ncgds_test(parallel_missing_chunks_in_${function} PROGRAM parallel_missing_chunks STACKS mpi
        LAUNCHER ${two_ranks} WRAPPER ${mock})
endforeach()

ncgds_test(parallel_padding SOURCES parallel_padding.c plain_hdf5.c LIBRARIES hdf5
    STACKS mpi MEMORY host simulator
    LAUNCHER "${PROJECT_SOURCE_DIR}/c_tests/mpi/run-ranks" <MPIEXEC> 2)
ncgds_test(parallel_chunks SOURCES parallel_chunks.c plain_hdf5.c LIBRARIES hdf5
    STACKS mpi MEMORY host simulator
    LAUNCHER "${PROJECT_SOURCE_DIR}/c_tests/mpi/run-ranks" <MPIEXEC> 2)
