# What access patterns cost in bytes, system calls, memory and file size, against stock.
# Never in time.
set(player chores.c compare.c file.c pattern.c play.c traffic.c ../random/random.c)

# A quick subset. `NCGDS_TEST_SEEDS=1-500 ctest -R random_patterns` plays more.
ncgds_test(random_patterns SOURCES random_patterns.c draw.c draw_small_work.c ${player}
    STACKS system conda-2.x TIMEOUT 3600)
ncgds_test(known_patterns SOURCES known_patterns.c ${player} STACKS system conda-2.x TIMEOUT 600)

ncgds_test(working_sets SOURCES working_sets.c ${player} STACKS system TIMEOUT 600)
ncgds_test(resident_size STACKS system TIMEOUT 600)

set(each_mpi system-openmpi conda-mpich)
ncgds_program(filled_in_parts SOURCES filled_in_parts.c ../mpi/bands.c STACKS ${each_mpi})
ncgds_script_test(shared_file_size shared_file_size.py STACKS ${each_mpi} ARGS <MPIEXEC>)

# Waiting ranks spin, so they would crawl beside other tests.
get_property(tests DIRECTORY PROPERTY TESTS)
list(FILTER tests INCLUDE REGEX shared_file_size)
if(tests)
    set_tests_properties(${tests} PROPERTIES PROCESSORS 2)
endif()
