ncgds_script_test(packages packages.py STACKS system TIMEOUT 900
    REQUIRES git gfortran pkg-config dpkg-shlibdeps ARGS ${CMAKE_BUILD_TYPE} "${cargo_output}")
