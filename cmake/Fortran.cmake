# Builds the module netcdf_gds as the target `ncgds_fortran`, if there is a compiler for it. It is a
# static library of its own, so that libncgds.so needs no Fortran runtime.

option(NCGDS_FORTRAN "Build the Fortran module, if a compiler is found" ON)
set(NCGDS_MODULE_DIR "${PROJECT_BINARY_DIR}/include")

if(NCGDS_FORTRAN)
    include(CheckLanguage)
    # CMake would remember that there was no compiler, and miss one that is installed later.
    if(NOT CMAKE_Fortran_COMPILER)
        unset(CMAKE_Fortran_COMPILER CACHE)
    endif()
    check_language(Fortran)
endif()
if(NCGDS_FORTRAN AND CMAKE_Fortran_COMPILER)
    enable_language(Fortran)
    include(CheckSourceCompiles)
    check_source_compiles(Fortran "
        call s(1)
        contains
        subroutine s(a)
            integer :: a(..)
            select rank (a)
            end select
        end subroutine
        end" NCGDS_HAVE_SELECT_RANK SRC_EXT f90)
endif()
if(NOT NCGDS_FORTRAN OR NOT NCGDS_HAVE_SELECT_RANK)
    message(STATUS "Not building the Fortran module; it needs a compiler with SELECT RANK")
    return()
endif()

add_library(ncgds_fortran STATIC fortran/netcdf_gds.f90)
target_include_directories(ncgds_fortran INTERFACE "${NCGDS_MODULE_DIR}")
set_target_properties(ncgds_fortran PROPERTIES
    POSITION_INDEPENDENT_CODE ON
    Fortran_MODULE_DIRECTORY "${NCGDS_MODULE_DIR}"
    ARCHIVE_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
