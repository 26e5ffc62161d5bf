cmake_minimum_required(VERSION 3.20)
project(ncgds LANGUAGES C)

# The product needs only cargo and a C toolchain. The tests are built for whichever netCDF stacks
# are found, and the rest of them are reported as skipped.
option(BUILD_TESTING "Build the tests, the examples and the simulated GPU" ON)

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Debug selects cargo's dev profile" FORCE)
endif()

include(cmake/Cargo.cmake)
include(cmake/Plugin.cmake)
include(cmake/Fortran.cmake)
include(cmake/Python.cmake)
include(cmake/Install.cmake)

if(BUILD_TESTING)
    enable_testing()
    include(cmake/Stacks.cmake)
    include(cmake/Testing.cmake)
    add_subdirectory(c_tests)
    add_subdirectory(benchmarks)
endif()
