ncgds_test(simulator_is_strict STACKS system MEMORY simulator SHIM stock LIBRARIES cuda-driver)
