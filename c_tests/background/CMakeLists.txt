# NCGDS_BACKGROUND. c_tests/repeatable and c_tests/random/killed play their jobs with it too.
foreach(program after_close later_calls)
    ncgds_test(${program} SOURCES ${program}.c slow_disk.c LIBRARIES -rdynamic
        STACKS system conda-2.x conda-4.7.4)
endforeach()
ncgds_test(after_close PROGRAM after_close STACKS system MEMORY simulator)
# Only the host's budget grows.
ncgds_test(later_calls PROGRAM later_calls STACKS system MEMORY simulator
    ARGS --except a_frame_may_be_larger_than_the_budget)
ncgds_test(beside_hdf5_calls SOURCES beside_hdf5_calls.c slow_disk.c LIBRARIES hdf5 -rdynamic
    STACKS system)
ncgds_test(background_with_mpi SOURCES with_mpi.c slow_disk.c LIBRARIES -rdynamic
    STACKS system-openmpi conda-mpich LAUNCHER "${PROJECT_SOURCE_DIR}/c_tests/mpi/run-ranks" <MPIEXEC> 2)
ncgds_script_test(background_summary summary.py STACKS system REQUIRES taskset)
