ncgds_script_test(packages packages.py STACKS system TIMEOUT 900
    REQUIRES git gfortran pkg-config dpkg-shlibdeps ARGS ${CMAKE_BUILD_TYPE} "${cargo_output}")

set(cache ENV "NCGDS_CACHE=${NCGDS_CACHE}")
set(python_tools "${NCGDS_CACHE}/release" "${NCGDS_CACHE}/wheels")
ncgds_script_test(pip_builds pip_builds.py STACKS system TIMEOUT 900 ${cache}
    REQUIRES git ${python_tools} ARGS "${CARGO}" "${cargo_target}/release")
ncgds_script_test(release release.py STACKS system TIMEOUT 900 ${cache}
    REQUIRES git gfortran pkg-config patchelf ${python_tools} "${NCGDS_CACHE}/sysroot"
             "${NCGDS_CACHE}/conda-4.7.4"
    ARGS "${cargo_target}/release")
ncgds_script_test(portability_check portability_check.py STACKS none)
ncgds_script_test(recipes recipes.py STACKS none ${cache} REQUIRES "${NCGDS_CACHE}/rattler-build")
