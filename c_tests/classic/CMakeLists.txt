# Directed tests of CDF-1, CDF-2 and CDF-5 files, and of NCGDS_COMPRESS.
function(classic_test name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "WITH;ENV")
    ncgds_test(classic_${name} SOURCES ${name}.c model.c twins.c ${arg_WITH}
        ENV NCGDS_VFD=gds ${arg_ENV} ${arg_UNPARSED_ARGUMENTS})
endfunction()

classic_test(traffic WITH ../cost/traffic.c STACKS system)
classic_test(kills WITH ../safety/io_faults.c LIBRARIES -rdynamic STACKS system)
classic_test(no_space WITH ../safety/io_faults.c LIBRARIES -rdynamic STACKS system)
classic_test(other_processes)
classic_test(interruptions WITH ../safety/ledger.c STACKS system)
classic_test(threads WITH ../safety/crew.c STACKS system)
classic_test(leaks STACKS system)
# A quick subset. `NCGDS_TEST_SEEDS=1-5000 ctest -R classic_damaged` plays more.
classic_test(damaged WITH ../random/random.c STACKS system TIMEOUT 3600)

classic_test(background WITH ../background/slow_disk.c LIBRARIES -rdynamic STACKS system)
ncgds_test(classic_background PROGRAM classic_background STACKS system MEMORY simulator
    ENV NCGDS_VFD=gds ARGS a_sync_and_a_close_do_not_wait_for_the_disk
    gets_and_puts_with_gaps_find_the_values_that_wait a_redefinition_moves_the_values_that_wait
    an_error_that_no_call_has_returned_fails_the_job)

classic_test(device STACKS system MEMORY simulator LIBRARIES cuda-driver)
ncgds_test(classic_device_with_large_pages PROGRAM classic_device STACKS system MEMORY simulator
    ENV NCGDS_VFD=gds SIMGPU_PAGE=65536 ARGS cufile_takes_large_calls)

classic_test(compress_storage)
classic_test(compress_as_classic STACKS system conda-2.x)
