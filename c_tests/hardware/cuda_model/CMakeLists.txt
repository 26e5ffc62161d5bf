# It is built by the nvcc that scripts/setup installs, which takes GCC up to version 12.
set(toolkit "${NCGDS_CACHE}/nvcc")
set(cudart "${toolkit}/lib/libcudart_static.a")
set(host_compilers g++-12 g++-11 g++-10)
if(CMAKE_C_COMPILER_ID STREQUAL "GNU" AND CMAKE_C_COMPILER_VERSION VERSION_LESS 13)
    list(APPEND host_compilers g++)
endif()
find_program(NCGDS_NVCC_HOST_COMPILER NAMES ${host_compilers})

if(NOT EXISTS "${cudart}" OR NOT NCGDS_NVCC_HOST_COMPILER)
    message(STATUS "cuda_model is left out: it needs `scripts/setup test`, and g++ 12 or older")
    return()
endif()

# The PTX serves every GPU from compute capability 7.0 on, with any driver for CUDA 12.0 or later.
set(archive "${CMAKE_CURRENT_BINARY_DIR}/libmodel.a")
set(strict --Werror=all-warnings --compiler-options=-Werror)
add_custom_command(OUTPUT "${archive}" DEPENDS model.cu model.h
    COMMAND "${toolkit}/bin/nvcc" --lib -O2 --compiler-bindir "${NCGDS_NVCC_HOST_COMPILER}"
            --generate-code=arch=compute_70,code=[compute_70,sm_80,sm_90]
            --compiler-options=-fPIC,-fno-exceptions,-fno-threadsafe-statics,-Wall,-Wextra
            "$<$<BOOL:${NCGDS_WERROR}>:${strict}>"
            -o "${archive}" "${CMAKE_CURRENT_SOURCE_DIR}/model.cu"
    COMMAND_EXPAND_LISTS VERBATIM)

ncgds_program(cuda_model SOURCES main.c history.c "${archive}" STACKS system
    LIBRARIES "${archive}" "${cudart}" dl rt pthread)
