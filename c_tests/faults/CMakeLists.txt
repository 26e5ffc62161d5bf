foreach(name failing_calls nothing_is_left)
    ncgds_test(${name} SOURCES ${name}.c ../gpu/field.c STACKS system MEMORY simulator
        LIBRARIES cuda-driver TIMEOUT 300)
endforeach()
