foreach(stack IN LISTS NCGDS_FOUND_STACKS)
    add_library(${stack}.support STATIC buffer.c check.c main.c report.c series.c step.c)
    ncgds_test_flags(${stack}.support)
    target_include_directories(${stack}.support PUBLIC .)
    target_link_libraries(${stack}.support PRIVATE netcdf-${stack} PUBLIC m dl pthread)
endforeach()

ncgds_program(same_files STACKS ${NCGDS_KNOWN_STACKS})
ncgds_test(support_notices_faults SHIM stock)
