function(tools_test name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "CLASSES")
    ncgds_script_test(${name} programs.py ARGS "${NCGDS_SAMPLE_DATA}" ${arg_CLASSES}
        ${arg_UNPARSED_ARGUMENTS})
endfunction()

tools_test(netcdf_utilities STACKS serial conda-4.7.4 REQUIRES nccopy CLASSES Utilities)
tools_test(nco_cdo_and_r STACKS system REQUIRES ncks cdo Rscript CLASSES Nco Cdo R Manual)

# Python extensions as they are built on a cluster: linked to the site's libnetcdf.
set(modules "")
foreach(stack system conda-1.14)
    if(stack IN_LIST NCGDS_FOUND_STACKS)
        add_library(${stack}.records_module MODULE ../cli/records.c)
        ncgds_test_flags(${stack}.records_module)
        # At -O2, `return nc_close(ncid)` is a jump, which hides who called.
        target_compile_options(${stack}.records_module PRIVATE -O2)
        target_link_libraries(${stack}.records_module PRIVATE netcdf-${stack})
        list(APPEND modules $<TARGET_FILE:${stack}.records_module>)
    endif()
endforeach()

# scripts/setup installs both.
set(python "${NCGDS_CACHE}/python/bin/python")
set(suite "${NCGDS_CACHE}/netcdf4-python/test")
ncgds_script_test(python_wheel wheel_programs.py STACKS system REQUIRES "${python}" TIMEOUT 300
    ARGS "${python}" ${modules})
ncgds_script_test(python_wheel_suite wheel_suite.py STACKS none REQUIRES "${python}" "${suite}"
    TIMEOUT 600 ARGS "${python}" "${suite}")
ncgds_script_test(python_threads wheel_threads.py STACKS none REQUIRES "${python}" TIMEOUT 300
    ARGS "${python}")

ncgds_script_test(costs_smoke costs_smoke.py STACKS system REQUIRES costs nccopy)
