# The netcdf.mod of conda-2.x is from gfortran 15, which no earlier compiler can read.
set(stacks system conda-1.14)

if(TARGET ncgds_fortran)
    # netcdf.inc is full of parameters that a program does not use.
    add_compile_options(-Wall -Wextra -Wno-unused-parameter -Wno-missing-include-dirs
        "$<$<BOOL:${NCGDS_WERROR}>:-Werror>")
    # By flag, because CMake warns of conda's libgomp if it is given the compiler's by path.
    find_package(OpenMP REQUIRED COMPONENTS Fortran)
    set_source_files_properties(threads.f90 PROPERTIES COMPILE_OPTIONS "${OpenMP_Fortran_FLAGS}")
    set(examples "${PROJECT_SOURCE_DIR}/examples")
    add_library(device_memory STATIC "${examples}/device_memory.f90")
    target_include_directories(device_memory INTERFACE "${CMAKE_CURRENT_BINARY_DIR}")
    target_link_libraries(device_memory PUBLIC dl)

    foreach(stack IN LISTS stacks)
        if(NOT EXISTS "${NCGDS_PREFIX_${stack}}/include/netcdf.mod")
            continue()
        endif()
        set(plain STACKS ${stack} LIBRARIES netcdff)
        set(with_module STACKS ${stack} LIBRARIES device_memory ncgds_fortran netcdff)
        ncgds_program(classic_style LINKED SOURCES classic_style.f ${plain})
        ncgds_program(modern_style LINKED SOURCES modern_style.f90 ${plain})
        ncgds_program(classic_file SOURCES classic_file.f90 ${plain})
        ncgds_program(sections SOURCES sections.f90 ${with_module})
        ncgds_program(halo LINKED SOURCES "${examples}/halo.f90" ${with_module})
        ncgds_program(waits SOURCES waits.f90 STACKS ${stack}
            LIBRARIES ncgds_fortran "${NCGDS_LIBRARY}" netcdff)
        add_dependencies(${stack}.waits ncgds)
        ncgds_program(openmp_threads SOURCES threads.f90 STACKS ${stack}
            LIBRARIES ncgds_fortran netcdff ${OpenMP_Fortran_FLAGS})
    endforeach()

    if(EXISTS "${NCGDS_PREFIX_system}/include/netcdf.mod")
        ncgds_program(queued_work SOURCES queued_work.f90 STACKS system
            LIBRARIES device_memory ncgds_fortran netcdff cuda-driver)
    endif()
    ncgds_program(layouts SOURCES layouts.f90 STACKS system LIBRARIES device_memory ncgds_fortran)

    # Debian has no parallel netcdf-fortran.
    if(EXISTS "${NCGDS_PREFIX_conda-mpich}/include/netcdf.mod")
        ncgds_program(example_shared_file LINKED SOURCES "${examples}/shared_file.f90"
            STACKS conda-mpich LIBRARIES device_memory ncgds_fortran netcdff mpifort)
        ncgds_program(refusals SOURCES refusals.f90 STACKS conda-mpich
            LIBRARIES ncgds_fortran netcdff mpifort -rdynamic)
    endif()
endif()

ncgds_script_test(fortran_programs unchanged_programs.py STACKS ${stacks} REQUIRES modern_style)
ncgds_script_test(fortran_module module.py STACKS ${stacks} MEMORY host device REQUIRES sections)
ncgds_script_test(fortran_threads threads.py STACKS ${stacks} REQUIRES openmp_threads
    ARGS "${CMAKE_Fortran_COMPILER}")
ncgds_script_test(fortran_queued_work queued_work.py STACKS system MEMORY simulator
    REQUIRES queued_work)
ncgds_script_test(fortran_source source.py STACKS none REQUIRES gfortran)
ncgds_script_test(fortran_flang flang.py STACKS system MEMORY simulator
    REQUIRES layouts flang-new-19)
ncgds_script_test(fortran_shared_file shared_file.py STACKS conda-mpich MEMORY host device
    REQUIRES example_shared_file-linked ARGS <MPIEXEC>)
ncgds_test(fortran_refusals PROGRAM refusals STACKS conda-mpich SHIM stock REQUIRES refusals
    LAUNCHER <MPIEXEC> -n 2)
