# Builds the module netcdf_gds as the target `ncgds_fortran`, if there is a compiler for it. It is a
# static library of its own, so that libncgds.so needs no Fortran runtime.

option(NCGDS_FORTRAN "Build the Fortran module, if a compiler is found" ON)
set(NCGDS_MODULE_DIR "${PROJECT_BINARY_DIR}/include")

if(NOT NCGDS_FORTRAN)
    return()
endif()

# CMake would remember that there was no compiler, and miss one that is installed later.
if(NOT CMAKE_Fortran_COMPILER)
    unset(CMAKE_Fortran_COMPILER CACHE)
endif()

# A compiler that the user has named must work, so only the search for one may come to nothing.
if(NOT CMAKE_Fortran_COMPILER AND "$ENV{FC}" STREQUAL "")
    include(CheckLanguage)
    check_language(Fortran)
    if(NOT CMAKE_Fortran_COMPILER)
        message(WARNING "No Fortran compiler was found, so the Fortran module is not built. "
            "Name one in FC, or pass -DNCGDS_FORTRAN=OFF.")
        return()
    endif()
endif()

enable_language(Fortran)
add_library(ncgds_fortran STATIC fortran/netcdf_gds.f90)
target_include_directories(ncgds_fortran INTERFACE "${NCGDS_MODULE_DIR}")
target_link_libraries(ncgds_fortran PUBLIC ${CMAKE_DL_LIBS})
set_target_properties(ncgds_fortran PROPERTIES
    POSITION_INDEPENDENT_CODE ON
    Fortran_MODULE_DIRECTORY "${NCGDS_MODULE_DIR}"
    ARCHIVE_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
