ncgds_test(simulator_is_strict STACKS system MEMORY simulator SHIM stock LIBRARIES cuda-driver)
ncgds_test(cufile_is_strict STACKS system MEMORY simulator SHIM stock LIBRARIES cuda-driver)
ncgds_test(cufile_is_strict_with_large_pages PROGRAM cufile_is_strict STACKS system
    MEMORY simulator SHIM stock ENV SIMGPU_PAGE=65536)
ncgds_test(cuda_stays_unloaded STACKS system MEMORY device)
ncgds_test(parallel_decoding STACKS system MEMORY host device)
ncgds_test(deflate_size STACKS system MEMORY device LIBRARIES hdf5
    ARGS "${NCGDS_SAMPLE_DATA}" REQUIRES "${NCGDS_SAMPLE_DATA}" nccopy)

function(field_test name)
    ncgds_test(${name} SOURCES ${name}.c field.c LIBRARIES cuda-driver ${ARGN})
endfunction()
field_test(device_to_file MEMORY device)
field_test(kinds_of_memory STACKS system MEMORY device)
field_test(streams STACKS system MEMORY device)
field_test(beside_a_model STACKS system MEMORY device ENV NCGDS_THREADS=2)
field_test(frames STACKS system MEMORY device ENV NCGDS_THREADS=2)
field_test(unseen_calls STACKS system system-openmpi MEMORY simulator ENV NCGDS_THREADS=2)
ncgds_test(captures_with_real_cufile PROGRAM beside_a_model STACKS system MEMORY simulator
    ENV NCGDS_THREADS=2 "NCGDS_CACHE=${NCGDS_CACHE}/cufile-1.20"
    WRAPPER "${PROJECT_BINARY_DIR}/simgpu/run" --real-cufile ARGS a_capture_survives_a_large_write)
field_test(fallbacks STACKS system MEMORY simulator)
field_test(device_writes STACKS system MEMORY simulator ENV NCGDS_THREADS=2 TIMEOUT 600)
ncgds_test(device_writes_with_large_pages PROGRAM device_writes STACKS system MEMORY simulator
    ENV NCGDS_THREADS=2 SIMGPU_PAGE=65536 TIMEOUT 600
    ARGS puts_of_edge_chunks_do_not_wait_for_the_disk contiguous_puts_do_not_wait_for_the_disk
         index_nodes_between_small_chunks_do_not_part_a_write)

ncgds_test(failed_wait_on_one_rank STACKS system-openmpi MEMORY simulator LIBRARIES cuda-driver
    LAUNCHER "${PROJECT_SOURCE_DIR}/c_tests/mpi/run-ranks" <MPIEXEC> 2)

# A quick subset. `NCGDS_TEST_SEEDS=1-200 ctest -R page_sharing` plays more.
ncgds_test(page_sharing SOURCES page_sharing.c ../random/random.c STACKS system MEMORY device
    LIBRARIES cuda-driver TIMEOUT 3600)
ncgds_test(page_sharing_with_large_pages PROGRAM page_sharing STACKS system MEMORY simulator
    ENV SIMGPU_PAGE=65536 TIMEOUT 3600)

foreach(program device_to_file kinds_of_memory page_sharing)
    ncgds_test(${program}_with_real_cufile PROGRAM ${program} STACKS system MEMORY simulator
        ENV WITH_REAL_CUFILE=1 WRAPPER "${PROJECT_BINARY_DIR}/simgpu/run" --real-cufile
        TIMEOUT 600)
endforeach()

ncgds_test(offline_archive STACKS system MEMORY simulator SHIM stock TIMEOUT 600
    ENV NCGDS_TEST_SEEDS=1-2 REQUIRES <BIN>/cuda_model
    COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/offline-archive" "${PROJECT_SOURCE_DIR}"
            "${PROJECT_BINARY_DIR}")

field_test(real_cufile_writes STACKS system MEMORY simulator
    WRAPPER "${PROJECT_BINARY_DIR}/simgpu/run" --real-cufile)
target_link_options(system.real_cufile_writes PRIVATE -rdynamic)
