ncgds_program(decompositions STACKS mpi
    SOURCES main.c call.c describe.c oracle.c parts.c play.c routes.c sessions.c variables.c
            ../../random/random.c ../../random/values.c)

# Each variant plays a few seeds of its own. `NCGDS_TEST_SEEDS=1-500 ctest -R decompositions` plays
# more.
set(first 1)
foreach(stack IN LISTS NCGDS_STACKS_mpi)
    foreach(memory host simulator)
        math(EXPR last "${first} + 11")
        ncgds_test(decompositions STACKS ${stack} MEMORY ${memory} SHIM script TIMEOUT 3600
            COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/play" <MPIEXEC> ${first}-${last})
        math(EXPR first "${last} + 1")
    endforeach()
endforeach()

get_property(tests DIRECTORY PROPERTY TESTS)
if(tests)
    set_tests_properties(${tests} PROPERTIES PROCESSORS 2)
endif()
