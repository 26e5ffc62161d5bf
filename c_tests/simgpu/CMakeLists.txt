# The simulated GPU. It also configures by itself: cmake -S c_tests/simgpu -B build
#
# Link `cuda-driver` to use include/cuda_driver.h and include/simgpu.h. It leaves no run path, so
# the program gets the simulator under simgpu/run and the real driver otherwise.
cmake_minimum_required(VERSION 3.20)
if(NOT PROJECT_NAME)
    project(simgpu LANGUAGES C)
endif()
set(out "${PROJECT_BINARY_DIR}/simgpu")

function(simgpu_library target folder name)
    add_library(${target} SHARED ${ARGN})
    target_include_directories(${target} PRIVATE include)
    target_compile_definitions(${target} PRIVATE _GNU_SOURCE)
    target_compile_options(${target} PRIVATE
        -O2 -g1 -U_FORTIFY_SOURCE -Wall -Wextra "$<$<BOOL:${NCGDS_WERROR}>:-Werror>")
    target_link_libraries(${target} PRIVATE dl pthread)
    target_link_options(${target} PRIVATE -Wl,-z,nodelete)
    set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} C_VISIBILITY_PRESET hidden
        LIBRARY_OUTPUT_DIRECTORY "${out}/${folder}" SKIP_BUILD_RPATH ON)
endfunction()

simgpu_library(simgpu_system . simgpu_system pages.c system.c)

simgpu_library(simgpu_absent driver simgpu_absent driver/absent.c)
simgpu_library(simgpu_driver driver cuda
    driver/capture.c driver/context.c driver/control.c driver/copy.c driver/device.c driver/event.c
    driver/mapping.c driver/memory.c driver/module.c driver/pointer.c driver/stream.c)
set_target_properties(simgpu_driver PROPERTIES SOVERSION 1)
add_subdirectory(ptx)
target_link_libraries(simgpu_driver PRIVATE m -Wl,--no-as-needed simgpu_absent simgpu_ptx)

simgpu_library(simgpu_cufile cufile cufile cufile.c)
set_target_properties(simgpu_cufile PROPERTIES SOVERSION 0)
target_link_libraries(simgpu_cufile PRIVATE simgpu_driver simgpu_system)

configure_file(run "${out}/run" COPYONLY)
add_custom_target(simgpu DEPENDS simgpu_cufile)

# For a program that also runs with no driver, and so uses only include/simgpu.h.
add_library(simgpu-header INTERFACE)
add_dependencies(simgpu-header simgpu)
target_include_directories(simgpu-header INTERFACE include)

add_library(cuda-driver INTERFACE)
add_dependencies(cuda-driver simgpu)
target_include_directories(cuda-driver INTERFACE include)
target_link_options(cuda-driver INTERFACE "-L${out}/driver" "-Wl,-rpath-link,${out}/driver")
target_link_libraries(cuda-driver INTERFACE -lcuda dl)

if(COMMAND ncgds_test)
    add_subdirectory(kernels)
endif()
