set(ranks "${CMAKE_CURRENT_SOURCE_DIR}/run-ranks" <MPIEXEC>)

# For the tests that one stack of each MPI is enough for.
set(each_mpi system-openmpi conda-mpich)

ncgds_program(shared_file STACKS mpi)
ncgds_test(shared_file PROGRAM shared_file
    STACKS ${each_mpi} MEMORY host device LAUNCHER ${ranks} 4 TIMEOUT 240)
ncgds_test(shared_file_mixed PROGRAM shared_file ARGS mixed
    STACKS mpi MEMORY simulator LAUNCHER ${ranks} 4 TIMEOUT 240)

ncgds_test(own_files ARGS c STACKS mpi MEMORY host simulator LAUNCHER ${ranks} 2)
ncgds_test(own_files_fortran PROGRAM own_files ARGS fortran
    STACKS ${each_mpi} LAUNCHER ${ranks} 2)

ncgds_test(quantized STACKS mpi MEMORY host simulator LAUNCHER ${ranks} 2)

ncgds_test(sparse_reads SOURCES sparse_reads.c bands.c ../cost/traffic.c
    STACKS mpi LAUNCHER ${ranks} 2)
ncgds_test(sparse_reads PROGRAM sparse_reads
    STACKS system-openmpi MEMORY simulator LAUNCHER ${ranks} 2)

ncgds_test(failing_rank SOURCES failing_rank.c bands.c LIBRARIES simgpu-header
    STACKS system-openmpi conda-mpich LAUNCHER ${ranks} 2)
ncgds_test(failing_rank PROGRAM failing_rank
    STACKS system-openmpi MEMORY simulator LAUNCHER ${ranks} 2)
ncgds_test(from_device SOURCES from_device.c bands.c LIBRARIES simgpu-header
    STACKS system-openmpi MEMORY simulator LAUNCHER ${ranks} 4)
ncgds_test(late_visibility SOURCES late_visibility.c bands.c LIBRARIES hdf5 -rdynamic
    STACKS mpi MEMORY host simulator LAUNCHER ${ranks} 2)
ncgds_test(program_locks SOURCES program_locks.c bands.c LIBRARIES simgpu-header
    STACKS conda-mpich MEMORY simulator LAUNCHER ${ranks} 1)
ncgds_test(pnetcdf SOURCES pnetcdf.c bands.c LIBRARIES simgpu-header
    STACKS conda-mpich MEMORY simulator LAUNCHER ${ranks} 2)

ncgds_test(independent_put SOURCES independent_put.c bands.c STACKS mpi LAUNCHER ${ranks} 2)
ncgds_test(mpi_settings SOURCES settings.c bands.c STACKS ${each_mpi} LAUNCHER ${ranks} 2)
ncgds_test(mpi_compress SOURCES compress.c bands.c ARGS netcdf4
    STACKS ${each_mpi} LAUNCHER ${ranks} 2)
ncgds_test(mpi_compress_pnetcdf PROGRAM mpi_compress ARGS pnetcdf
    STACKS conda-mpich LAUNCHER ${ranks} 2)
ncgds_test(mpi_threads SOURCES threads.c bands.c LIBRARIES -rdynamic ARGS netcdf4
    STACKS ${each_mpi} LAUNCHER ${ranks} 2)
ncgds_test(mpi_threads_pnetcdf PROGRAM mpi_threads ARGS pnetcdf
    STACKS conda-mpich LAUNCHER ${ranks} 2)

# MPICH's ranks spin while they wait, so many of them crawl on a few cores.
ncgds_program(counts SOURCES counts.c bands.c LIBRARIES hdf5 STACKS mpi)
ncgds_test(counts_2 PROGRAM counts STACKS mpi LAUNCHER ${ranks} 2)
foreach(count 4 8)
    ncgds_test(counts_${count} PROGRAM counts STACKS system-openmpi LAUNCHER ${ranks} ${count})
endforeach()

add_library(mock_unknown_mpi MODULE mock_unknown_mpi.c)
ncgds_test_flags(mock_unknown_mpi)
target_link_libraries(mock_unknown_mpi PRIVATE ${CMAKE_DL_LIBS})
ncgds_test(unknown_mpi STACKS mpi LAUNCHER ${ranks} 2 ENV NCGDS_VFD=gds
    WRAPPER env "LD_PRELOAD=${NCGDS_LIBRARY}:$<TARGET_FILE:mock_unknown_mpi>")

ncgds_program(parallelio STACKS conda-mpich LIBRARIES pioc)
ncgds_test(parallelio SHIM script STACKS conda-mpich
    COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/compare-parallelio" <MPIEXEC>)

ncgds_script_test(shared_file_speed_smoke shared_file_speed_smoke.py STACKS conda-mpich
    ARGS <MPIEXEC>)

# Waiting ranks spin, so they would crawl beside other tests.
get_property(tests DIRECTORY PROPERTY TESTS)
if(tests)
    set_tests_properties(${tests} PROPERTIES PROCESSORS 2)
endif()
