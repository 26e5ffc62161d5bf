# The same calls give the same bytes, whatever the timing and the number of workers.
add_library(worker_delays MODULE worker_delays.c)
ncgds_test_flags(worker_delays)
target_compile_options(worker_delays PRIVATE -fno-builtin -U_FORTIFY_SOURCE)
target_link_libraries(worker_delays PRIVATE ${CMAKE_DL_LIBS})
add_library(stopped_clock MODULE stopped_clock.c)
ncgds_test_flags(stopped_clock)

set(each_mpi system-openmpi conda-mpich)
ncgds_program(mixed_job SOURCES mixed_job.c field.c ../random/random.c STACKS system conda-2.x)
ncgds_program(shared_job SOURCES shared_job.c field.c ../mpi/bands.c ../random/random.c
    STACKS ${each_mpi})

# Each plays a few seeds. `NCGDS_TEST_SEEDS=1-50 ctest -R repeatable` plays more.
function(repeatable_test kind stack memory)
    ncgds_script_test(repeatable_${kind} repeat.py STACKS ${stack} MEMORY ${memory} TIMEOUT 3600
        ARGS $<TARGET_FILE:worker_delays> ${kind} ${ARGN})
endfunction()

set(clock $<TARGET_FILE:stopped_clock>)
# Most sequences are too small to start a worker. These are not.
repeatable_test(sequences system host 1,10,25,27,32,33,45,54 ${clock})
repeatable_test(sequences conda-2.x host 59,73,89,90 ${clock})
repeatable_test(sequences system device 5,10,27,56,64 ${clock})

repeatable_test(jobs system host 1-3)
repeatable_test(jobs conda-2.x host 4)
repeatable_test(jobs system device 9-10)
repeatable_test(samples system host "${NCGDS_SAMPLE_DATA}" REQUIRES "${NCGDS_SAMPLE_DATA}" nccopy)
repeatable_test(shared system-openmpi host 1 <MPIEXEC>)
repeatable_test(shared conda-mpich host 4 <MPIEXEC>)
repeatable_test(shared system-openmpi simulator 6 <MPIEXEC>)

# Waiting ranks spin, so they would crawl beside other tests.
get_property(tests DIRECTORY PROPERTY TESTS)
list(FILTER tests INCLUDE REGEX repeatable_shared)
if(tests)
    set_tests_properties(${tests} PROPERTIES PROCESSORS 2)
endif()
