# The product's kernels, compiled for the CPU. They are optimised in every kind of build, because
# tests push hundreds of megabytes through them.
add_library(simgpu_kernels OBJECT block.cpp kernels.cpp)
target_include_directories(simgpu_kernels PUBLIC ../../../src/pipeline/device/cuda)
target_compile_features(simgpu_kernels PRIVATE cxx_std_17)
set_target_properties(simgpu_kernels PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(simgpu_kernels PUBLIC m)
target_compile_options(simgpu_kernels PRIVATE
    -O2 -g1 -Wall -Wextra "$<$<BOOL:${NCGDS_WERROR}>:-Werror>"
    -fno-exceptions -fno-rtti -fno-threadsafe-statics -fcf-protection=none -ffp-contract=off
    # CUDA code reads one buffer as several types.
    -fno-strict-aliasing
    # A GPU faults on a misaligned access, does not check an index into shared memory, and casts
    # what does not fit unlike the host. Each of these stops the test with SIGILL.
    -fsanitize=alignment,bounds,float-cast-overflow,shift-exponent
    -fsanitize-undefined-trap-on-error)

if(NOT COMMAND ncgds_test)
    return()
endif()

ncgds_test(missing_barrier_shows STACKS none SHIM stock
    SOURCES missing_barrier_shows.cpp LIBRARIES simgpu_kernels)

# The tests in tests/kernels, which `cargo test` ignores because they need CUDA.
set(run "${CMAKE_CURRENT_SOURCE_DIR}/run-tests" "${CARGO}" "${PROJECT_SOURCE_DIR}/Cargo.toml")
ncgds_test(kernels_match_the_host_stages STACKS none MEMORY device SHIM stock TIMEOUT 600
    COMMAND ${run} --skip self_check --skip sample_data)
ncgds_test(broken_kernels_fail_their_self_check STACKS none MEMORY simulator SHIM stock TIMEOUT 600
    COMMAND ${run} self_check)
ncgds_program(dump_chunks STACKS system)
ncgds_test(gpu_deflate_is_near_zlib_in_size STACKS system MEMORY device SHIM stock TIMEOUT 600
    REQUIRES "${NCGDS_SAMPLE_DATA}" COMMAND ${run} --samples "${NCGDS_SAMPLE_DATA}" sample_data)
