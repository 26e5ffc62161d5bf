# cmake/Testing.cmake documents ncgds_test, and support/support.h what a test program can use.

add_subdirectory(support)
