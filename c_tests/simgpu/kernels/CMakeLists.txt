# The tests in tests/kernels, which `cargo test` ignores because they need CUDA.
set(run "${CMAKE_CURRENT_SOURCE_DIR}/run-tests" "${CARGO}" "${PROJECT_SOURCE_DIR}/Cargo.toml")
ncgds_test(kernels_match_the_host_stages STACKS none MEMORY device SHIM stock TIMEOUT 600
    COMMAND ${run} --skip self_check --skip damaged_ptx --skip sample_data)
ncgds_test(broken_kernels_fail_their_self_check STACKS none MEMORY simulator SHIM stock TIMEOUT 600
    COMMAND ${run} self_check)
ncgds_test(damaged_ptx_is_noticed STACKS none MEMORY simulator SHIM stock TIMEOUT 600
    COMMAND ${run} damaged_ptx)
ncgds_program(dump_chunks STACKS system)
ncgds_test(gpu_deflate_is_near_zlib_in_size STACKS system MEMORY device SHIM stock TIMEOUT 600
    REQUIRES "${NCGDS_SAMPLE_DATA}" COMMAND ${run} --samples "${NCGDS_SAMPLE_DATA}" sample_data)

# These settings make kernels about 20 times slower, so only a sample of the cases has them.
set(watched SIMGPU_RACES=1 SIMGPU_LOCKSTEP=1)
ncgds_test(kernels_have_no_races STACKS none MEMORY simulator SHIM stock TIMEOUT 600
    ENV ${watched} PROPTEST_CASES=12
    COMMAND ${run} any_ unshuffle_undoes one_value_out_of_range exceed_15_bits the_window
        runs_in_noise)
ncgds_test(random_sequences_have_no_races PROGRAM random_sequences STACKS system MEMORY simulator
    ENV ${watched} NCGDS_TEST_SEEDS=2-8 TIMEOUT 600)
