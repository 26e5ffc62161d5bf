# The examples need nothing of the test harness. It builds them once for each stack, and runs them.

ncgds_program(model)
ncgds_program(device_copy LINKED)

ncgds_test(example_model SHIM stock COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/compare" . 1)
