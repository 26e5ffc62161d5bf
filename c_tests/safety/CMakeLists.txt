ncgds_test(full_disk SOURCES full_disk.c writer.c io_faults.c LIBRARIES -rdynamic TIMEOUT 600)
ncgds_test(killed_writer SOURCES killed_writer.c writer.c io_faults.c LIBRARIES -rdynamic
    TIMEOUT 600)
ncgds_test(abort_and_fork)
ncgds_test(threads MEMORY host device)
ncgds_test(float_traps MEMORY host simulator)
ncgds_test(memory_budget STACKS system conda-2.x TIMEOUT 300)
# Not on conda-1.14, whose libnetcdf starts a shell at every open.
ncgds_test(reopen_cycles STACKS system conda-2.x conda-1.14.3 LIBRARIES hdf5 TIMEOUT 600)

# The interpreter that Debian's python3-h5py is installed for.
set(NCGDS_H5PY_PYTHON /usr/bin/python3 CACHE FILEPATH "A Python that has h5py")
set(foreign "MAKE_FILES=${NCGDS_H5PY_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/foreign_files.py")
ncgds_test(foreign_files MEMORY host device ENV "${foreign}" REQUIRES "${NCGDS_H5PY_PYTHON}")

option(NCGDS_VALGRIND_ALL "Run every test that can under Valgrind, not only a quick subset" OFF)
set(checked record_variables random_sequences)
set(seeds 1-3)
if(NCGDS_VALGRIND_ALL)
    list(APPEND checked abort_and_fork bad_input foreign_files reporting routing stock_bugs threads
        user_formats)
    set(seeds 1-40)
endif()
foreach(program IN LISTS checked)
    ncgds_test(valgrind_${program} PROGRAM ${program} STACKS system REQUIRES valgrind
        WRAPPER valgrind --quiet --error-exitcode=9 --leak-check=full --show-leak-kinds=definite
                --errors-for-leak-kinds=definite
                "--suppressions=${CMAKE_CURRENT_SOURCE_DIR}/stock.supp"
        ENV NCGDS_TEST_SEEDS=${seeds} "${foreign}" LABELS valgrind TIMEOUT 1800)
endforeach()
