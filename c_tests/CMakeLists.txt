# cmake/Testing.cmake documents ncgds_test, and support/support.h what a test program can use.

add_subdirectory(support)
add_subdirectory(simgpu)
add_subdirectory(gpu)
add_subdirectory(cli)
add_subdirectory(fortran)
add_subdirectory(tools)
add_subdirectory(install)
add_subdirectory(random)
add_subdirectory(api)
add_subdirectory("${PROJECT_SOURCE_DIR}/examples" examples)
add_subdirectory(safety)
add_subdirectory(faults)
