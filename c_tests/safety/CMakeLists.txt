ncgds_test(full_disk SOURCES full_disk.c writer.c io_faults.c LIBRARIES -rdynamic TIMEOUT 600)
ncgds_test(killed_writer SOURCES killed_writer.c writer.c io_faults.c LIBRARIES -rdynamic
    TIMEOUT 600)
ncgds_test(killed_overwrite SOURCES killed_overwrite.c ledger.c io_faults.c LIBRARIES -rdynamic
    STACKS system conda-2.x TIMEOUT 600)
ncgds_test(killed_rewrite LIBRARIES -rdynamic STACKS system conda-2.x TIMEOUT 300)
ncgds_test(killed_rename SOURCES killed_rename.c io_faults.c LIBRARIES -rdynamic
    STACKS system conda-2.x TIMEOUT 600)
ncgds_test(commit_cost STACKS system conda-2.x)
ncgds_test(file_size LIBRARIES -rdynamic STACKS system conda-2.x)
ncgds_test(killed_definitions LIBRARIES -rdynamic STACKS system conda-2.x TIMEOUT 300)
ncgds_test(late_errors LIBRARIES -rdynamic STACKS system conda-2.x)
ncgds_test(locks_with_a_gpu PROGRAM late_errors STACKS system MEMORY simulator
    ARGS the_locks_outlive_transfers_by_cufile the_locks_outlive_a_refusal_by_cufile)
ncgds_test(locks_with_real_cufile PROGRAM late_errors STACKS system MEMORY simulator
    WRAPPER "${PROJECT_BINARY_DIR}/simgpu/run" --real-cufile
    ARGS the_locks_outlive_transfers_by_cufile)
ncgds_test(resource_limits STACKS system conda-2.x TIMEOUT 300)
ncgds_test(abort_and_fork)
ncgds_test(unsaved_at_fork LIBRARIES hdf5 STACKS system conda-2.x)
ncgds_test(random_forks SOURCES random_forks.c ../random/random.c STACKS system conda-2.x
    TIMEOUT 3600)
ncgds_test(exit_handlers)
ncgds_test(signal_handlers SOURCES signal_handlers.c ledger.c STACKS system conda-2.x TIMEOUT 300)
ncgds_test(signal_delivery LIBRARIES -rdynamic STACKS system SHIM preloaded linked)
# As for a program that has the shim through another library, which puts it after the C library.
ncgds_test(signal_delivery_after_libc PROGRAM signal_delivery STACKS system SHIM script
    WRAPPER env "LD_PRELOAD=libc.so.6:${NCGDS_LIBRARY}")
ncgds_test(thread_endings SOURCES thread_endings.c ledger.c STACKS system conda-2.x TIMEOUT 300)
ncgds_test(hdf5_restart LIBRARIES hdf5 STACKS serial conda-4.7.4 system-openmpi)
ncgds_test(threads SOURCES threads.c crew.c MEMORY host device)
ncgds_test(threads_whole_api SOURCES threads_whole_api.c crew.c)
ncgds_test(threads_one_file SOURCES threads_one_file.c crew.c)
ncgds_test(threads_one_variable SOURCES threads_one_variable.c crew.c MEMORY host device)
ncgds_test(threads_close SOURCES threads_close.c crew.c MEMORY host device)
ncgds_test(threads_fork SOURCES threads_fork.c crew.c)
ncgds_test(threads_background)
ncgds_test(threads_overlap LIBRARIES -rdynamic)
ncgds_test(threads_classic LIBRARIES -rdynamic STACKS system conda-2.x MEMORY host simulator)
ncgds_test(float_traps MEMORY host simulator)
ncgds_test(memory_budget STACKS system conda-2.x TIMEOUT 300)
# Not on conda-1.14, whose libnetcdf starts a shell at every open.
ncgds_test(reopen_cycles STACKS system conda-2.x conda-1.14.3 LIBRARIES hdf5 TIMEOUT 600)

# The interpreter that Debian's python3-h5py is installed for.
set(NCGDS_H5PY_PYTHON /usr/bin/python3 CACHE FILEPATH "A Python that has h5py")
set(foreign "MAKE_FILES=${NCGDS_H5PY_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/foreign_files.py")
ncgds_test(foreign_files MEMORY host device ENV "${foreign}" REQUIRES "${NCGDS_H5PY_PYTHON}")

function(under_valgrind program)
    ncgds_test(valgrind_${program} PROGRAM ${program} STACKS system REQUIRES valgrind
        LABELS valgrind TIMEOUT 1800
        WRAPPER valgrind --quiet --error-exitcode=9 --leak-check=full --show-leak-kinds=definite
                --errors-for-leak-kinds=definite ${ARGN})
endfunction()

option(NCGDS_VALGRIND_ALL "Run the tests of behaviour under Valgrind, not only a few" OFF)
if(NCGDS_VALGRIND_ALL)
    foreach(program bad_input record_variables reporting routing threads user_formats)
        under_valgrind(${program})
    endforeach()
    # A forked child cannot free what the parent's other threads held.
    under_valgrind(abort_and_fork --leak-check=no)
    under_valgrind(foreign_files ENV "${foreign}")
    under_valgrind(random_sequences ENV NCGDS_TEST_SEEDS=1-20)
    # Valgrind 3.19 gets the vector comparison "equal or unordered" wrong for NaN.
    under_valgrind(stock_bugs ARGS --except quantizing_leaves_nan_and_negative_zero_alone)
else()
    under_valgrind(record_variables
        ARGS uncompressed_records_make_the_round_trip compressed_chunks_may_span_records)
    under_valgrind(random_sequences ENV NCGDS_TEST_SEEDS=1-3)
endif()
