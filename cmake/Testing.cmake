# ncgds_test(NAME ...) adds a test for every combination of stack, memory and shim, named
# STACK/NAME[/simulator|/gpu][/linked|/stock] and labelled with each of those words.
#
# What to run, one of:
#   SOURCES FILE...   build the program NAME from these (default: NAME.c), with c_tests/support
#   PROGRAM OTHER     a program that another ncgds_test or ncgds_program builds
#   COMMAND CMD...    any command
# and how:
#   STACKS ...        names or groups from Stacks.cmake; `none` needs no netCDF (default: serial)
#   MEMORY ...        host (default), simulator, gpu, or device: the simulator, and a real GPU too
#                     on the first stack. It is what buffer_new() gives
#   SHIM ...          preloaded (default), linked, stock
#   LIBRARIES ...     more to link; `hdf5` is the stack's own
#   ARGS ...          the program's arguments
#   ENV NAME=VALUE... its environment
#   LAUNCHER CMD...   runs outside the shim and the simulator: mpiexec
#   WRAPPER CMD...    runs inside them, just before the program: valgrind
#   REQUIRES PATH...  skip unless these files or commands exist when the test runs
#   TIMEOUT SECONDS   default: 120
#   LABELS ...
# In COMMAND, ARGS, ENV, LAUNCHER, WRAPPER and REQUIRES, <STACK>, <PREFIX> and <MPIEXEC> stand for
# the stack's name, folder and launcher, and <BIN> for the folder of its test programs.
#
# A test passes with status 0 and is skipped with 77. It starts in an empty folder under
# scratch/ in the build tree, which is kept only if it fails. Its environment has
#   PATH                 <BIN>, the `ncgds` command and the stack's tools (nccopy) first
#   NCGDS_REPORT         report.jsonl, in the working directory
#   NCGDS_TEST_LIBRARY   the path of libncgds.so
#   NCGDS_TEST_MEMORY    host, simulator or gpu
#
# ncgds_program(NAME [SOURCES ...] [STACKS ...] [LIBRARIES ...] [LINKED]) only builds: <BIN>/NAME,
# and with LINKED also <BIN>/NAME-linked. Its targets are STACK.NAME and STACK.NAME-linked.

option(NCGDS_WERROR "Treat warnings in the tests and examples as errors" OFF)
set(NCGDS_SAMPLE_DATA "" CACHE PATH "The folder of the sample files that CONTRIBUTING.md lists")
if(NOT NCGDS_SAMPLE_DATA)
    set(NCGDS_SAMPLE_DATA "${NCGDS_CACHE}/samples")
    set(beside_checkout "${PROJECT_SOURCE_DIR}/../shared/data")
    if(NOT "$ENV{NCGDS_SAMPLE_DATA}" STREQUAL "")
        get_filename_component(NCGDS_SAMPLE_DATA "$ENV{NCGDS_SAMPLE_DATA}" ABSOLUTE)
    elseif(NOT EXISTS "${NCGDS_SAMPLE_DATA}" AND EXISTS "${beside_checkout}")
        set(NCGDS_SAMPLE_DATA "${beside_checkout}")
    endif()
endif()

# Sets `out` to the selected stacks among the names and groups that follow.
function(ncgds_expand_stacks out)
    if(NOT ARGN)
        set(ARGN serial)
    endif()
    set(stacks "")
    foreach(word IN LISTS ARGN)
        if(DEFINED NCGDS_STACKS_${word})
            list(APPEND stacks ${NCGDS_STACKS_${word}})
        elseif(word IN_LIST NCGDS_KNOWN_STACKS OR word STREQUAL "none")
            list(APPEND stacks ${word})
        else()
            message(FATAL_ERROR "Unknown netCDF stack: ${word}")
        endif()
    endforeach()
    set(unselected ${NCGDS_KNOWN_STACKS})
    list(REMOVE_ITEM unselected ${NCGDS_STACKS})
    list(REMOVE_ITEM stacks ${unselected})
    set(${out} ${stacks} PARENT_SCOPE)
endfunction()

# The compiler flags of test code. It is not what we time, so it is built for a short build.
function(ncgds_test_flags target)
    set(flags -O1 -g1 -Wall -Wextra "$<$<BOOL:${NCGDS_WERROR}>:-Werror>")
    target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:C>:${flags}>")
    target_compile_definitions(${target} PRIVATE _GNU_SOURCE)
    target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}/include")
endfunction()

function(ncgds_program name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "LINKED" "" "SOURCES;STACKS;LIBRARIES")
    if(NOT arg_SOURCES)
        set(arg_SOURCES ${name}.c)
    endif()
    ncgds_expand_stacks(stacks ${arg_STACKS})
    foreach(stack IN LISTS stacks)
        set(target ${stack}.${name})
        if(stack STREQUAL "none")
            set(libraries ${arg_LIBRARIES})
        elseif(stack IN_LIST NCGDS_FOUND_STACKS)
            set(libraries ${stack}.support ${arg_LIBRARIES} netcdf-${stack})
            list(TRANSFORM libraries REPLACE "^hdf5$" hdf5-${stack})
        else()
            continue()
        endif()
        add_library(${target}.objects OBJECT ${arg_SOURCES})
        ncgds_test_flags(${target}.objects)
        target_link_libraries(${target}.objects PRIVATE ${libraries})
        set_target_properties(${target}.objects PROPERTIES
            Fortran_MODULE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/${target}.modules")

        foreach(suffix "" -linked)
            if(suffix AND NOT arg_LINKED)
                break()
            endif()
            add_executable(${target}${suffix} $<TARGET_OBJECTS:${target}.objects>)
            set_target_properties(${target}${suffix} PROPERTIES OUTPUT_NAME ${name}${suffix}
                RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/stacks/${stack}")
            if(suffix)
                # The shim must come first, and neither it nor libnetcdf may be dropped as unused.
                add_dependencies(${target}${suffix} ncgds)
                target_link_directories(${target}${suffix} PRIVATE "${PROJECT_BINARY_DIR}/lib")
                target_link_libraries(${target}${suffix} PRIVATE -Wl,--no-as-needed -lncgds)
            endif()
            target_link_libraries(${target}${suffix} PRIVATE ${libraries})
        endforeach()
    endforeach()
endfunction()

# Adds one combination. It reads the arguments of the ncgds_test that calls it.
function(ncgds_test_variant stack memory shim)
    set(test ${stack}/${name}/${memory}/${shim})
    string(REGEX REPLACE "/(preloaded|script)$" "" test ${test})
    string(REGEX REPLACE "/host(/linked|/stock|)$" "\\1" test ${test})

    set(bin "${PROJECT_BINARY_DIR}/stacks/${stack}")
    set(program ${arg_COMMAND})
    set(env "NCGDS_TEST_LIBRARY=${NCGDS_LIBRARY}" NCGDS_TEST_MEMORY=${memory})
    if(NOT arg_COMMAND)
        set(program "${bin}/${arg_PROGRAM}")
        if(shim STREQUAL "linked")
            string(APPEND program -linked)
        endif()
    endif()
    if(NCGDS_PLUGINS_${stack})
        list(APPEND env "HDF5_PLUGIN_PATH=${NCGDS_PLUGINS_${stack}}")
    endif()

    set(command "${PROJECT_SOURCE_DIR}/c_tests/support/run-test"
        --scratch "${PROJECT_BINARY_DIR}/scratch" --name ${test}
        --path "<BIN>:${PROJECT_BINARY_DIR}/bin:<PREFIX>/bin")
    if(NOT stack IN_LIST NCGDS_FOUND_STACKS AND NOT stack STREQUAL "none")
        list(APPEND command --skip "the ${stack} stack is not installed")
    endif()
    foreach(path IN LISTS arg_REQUIRES)
        if(path STREQUAL NCGDS_SAMPLE_DATA)
            list(APPEND command --samples "${path}")
        else()
            list(APPEND command --requires "${path}")
        endif()
    endforeach()
    list(APPEND command -- env ${env} ${arg_ENV} ${arg_LAUNCHER})
    if(shim STREQUAL "preloaded")
        list(APPEND command env "LD_PRELOAD=${NCGDS_LIBRARY}")
    endif()
    if(memory STREQUAL "simulator")
        list(APPEND command "${PROJECT_BINARY_DIR}/simgpu/run")
    endif()
    list(APPEND command ${arg_WRAPPER} ${program} ${arg_ARGS})
    list(TRANSFORM command REPLACE "<STACK>" "${stack}")
    list(TRANSFORM command REPLACE "<BIN>" "${bin}")
    list(TRANSFORM command REPLACE "<PREFIX>" "${NCGDS_PREFIX_${stack}}")
    list(TRANSFORM command REPLACE "<MPIEXEC>" "${NCGDS_MPIEXEC_${stack}}")

    add_test(NAME ${test} COMMAND ${command})
    set_tests_properties(${test} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT ${arg_TIMEOUT}
        LABELS "${stack};${memory};${shim};${arg_LABELS}")
endfunction()

function(ncgds_test name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "PROGRAM;TIMEOUT"
        "SOURCES;COMMAND;STACKS;MEMORY;SHIM;LIBRARIES;ARGS;ENV;LAUNCHER;WRAPPER;REQUIRES;LABELS")
    if(arg_UNPARSED_ARGUMENTS)
        message(FATAL_ERROR "ncgds_test(${name}): unknown arguments ${arg_UNPARSED_ARGUMENTS}")
    endif()
    foreach(default MEMORY=host SHIM=preloaded TIMEOUT=120)
        string(REGEX MATCH "(.*)=(.*)" default ${default})
        if(NOT arg_${CMAKE_MATCH_1})
            set(arg_${CMAKE_MATCH_1} ${CMAKE_MATCH_2})
        endif()
    endforeach()

    if(NOT arg_PROGRAM AND NOT arg_COMMAND)
        set(arg_PROGRAM ${name})
        set(linked "")
        if("linked" IN_LIST arg_SHIM)
            set(linked LINKED)
        endif()
        ncgds_program(${name} ${linked}
            SOURCES ${arg_SOURCES} STACKS ${arg_STACKS} LIBRARIES ${arg_LIBRARIES})
    endif()

    ncgds_expand_stacks(stacks ${arg_STACKS})
    set(device simulator gpu)
    foreach(stack IN LISTS stacks)
        set(memories ${arg_MEMORY})
        list(TRANSFORM memories REPLACE "^device$" "${device}")
        foreach(memory IN LISTS memories)
            foreach(shim IN LISTS arg_SHIM)
                ncgds_test_variant(${stack} ${memory} ${shim})
            endforeach()
        endforeach()
        set(device simulator)
    endforeach()
endfunction()

# ncgds_script_test(NAME SCRIPT ...) is an ncgds_test that runs a Python script, which can import
# c_tests/support/support.py. The script decides which of its commands get the shim.
function(ncgds_script_test name script)
    ncgds_test(${name} SHIM script ENV "PYTHONPATH=${PROJECT_SOURCE_DIR}/c_tests/support"
        COMMAND python3 -B "${CMAKE_CURRENT_SOURCE_DIR}/${script}" REQUIRES python3 ${ARGN})
endfunction()
