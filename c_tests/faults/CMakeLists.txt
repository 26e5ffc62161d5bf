foreach(name failing_calls nothing_is_left)
    ncgds_test(${name} SOURCES ${name}.c ../gpu/field.c STACKS system MEMORY simulator
        LIBRARIES cuda-driver ENV NCGDS_THREADS=2 TIMEOUT 300)
endforeach()
