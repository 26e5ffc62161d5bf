# Each runs a quick subset. `NCGDS_TEST_SEEDS=1-500 ctest -R random_sequences` plays more.
set(sources main.c define.c foreign.c play.c random.c trace.c transfer.c values.c)
ncgds_test(random_sequences MEMORY host device TIMEOUT 3600 SOURCES ${sources})
ncgds_test(random_sequences STACKS conda-4.7.4 TIMEOUT 3600 SOURCES ${sources})
set(in_own_context PROGRAM random_sequences STACKS system MEMORY simulator TIMEOUT 3600)
ncgds_test(random_sequences_in_own_context ${in_own_context} ENV NCGDS_TEST_OWN_CONTEXT=1)
ncgds_test(random_sequences_in_only_context ${in_own_context}
    ENV NCGDS_TEST_OWN_CONTEXT=1 SIMGPU_EXCLUSIVE=1)
ncgds_test(old_stock STACKS serial conda-4.7.4 SHIM stock)

set(NCGDS_H5PY_PYTHON /usr/bin/python3 CACHE FILEPATH "A Python that has h5py")
ncgds_test(random_sequences_on_foreign_files PROGRAM random_sequences MEMORY host device
    ENV "MAKE_FILES=${NCGDS_H5PY_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/foreign.py"
    REQUIRES "${NCGDS_H5PY_PYTHON}" TIMEOUT 3600)

ncgds_program(killed_sequences LIBRARIES -rdynamic
    SOURCES killed/main.c killed/journal.c killed/judge.c killed/model.c killed/perform.c
            killed/script.c killed/watch.c random.c)
list(GET NCGDS_STACKS_serial 0 first_stack)
foreach(moment between_calls at_each_write)
    set(run PROGRAM killed_sequences ARGS a_kill_${moment}_leaves_a_good_file TIMEOUT 7200)
    ncgds_test(killed_sequences_${moment} ${run})
    ncgds_test(killed_sequences_${moment} ${run} STACKS ${first_stack} MEMORY simulator)
    ncgds_test(killed_in_background_${moment} ${run} STACKS ${first_stack} ENV "NCGDS_BACKGROUND=*")
endforeach()
