# Experiments for real hardware, which scripts/bundle packs. Their tests show that they can tell.

ncgds_program(cufile_races STACKS none LIBRARIES cuda-driver pthread)
ncgds_script_test(cufile_races cufile_races.py STACKS none MEMORY simulator)

add_subdirectory(cuda_model)
foreach(way sync no-sync background)
    ncgds_test(cuda_model_${way} PROGRAM cuda_model STACKS system MEMORY gpu ARGS ${way}
        REQUIRES <BIN>/cuda_model)
endforeach()
