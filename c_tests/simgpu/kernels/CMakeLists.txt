# The tests in tests/kernels, which `cargo test` ignores because they need CUDA.
set(run "${CMAKE_CURRENT_SOURCE_DIR}/run-tests" "${CARGO}" "${PROJECT_SOURCE_DIR}/Cargo.toml")
ncgds_test(kernels_match_the_host_stages STACKS none MEMORY device SHIM stock TIMEOUT 600
    COMMAND ${run} --skip self_check --skip sample_data)
ncgds_test(broken_kernels_fail_their_self_check STACKS none MEMORY simulator SHIM stock TIMEOUT 600
    COMMAND ${run} self_check)
ncgds_program(dump_chunks STACKS system)
ncgds_test(gpu_deflate_is_near_zlib_in_size STACKS system MEMORY device SHIM stock TIMEOUT 600
    REQUIRES "${NCGDS_SAMPLE_DATA}" COMMAND ${run} --samples "${NCGDS_SAMPLE_DATA}" sample_data)
