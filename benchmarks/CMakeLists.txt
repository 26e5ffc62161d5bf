# Built with the tests, but only a person runs them at full size. Each one's first file says how.
ncgds_program(costs SOURCES costs.c field.c median.c patterns.c STACKS system)
ncgds_program(shared_file_speed SOURCES shared_file_speed.c bands.c field.c launch.c median.c
    STACKS mpi)
ncgds_program(image_speed SOURCES image_speed.c median.c STACKS system conda-2.x)
ncgds_program(sparse_read_speed SOURCES sparse_read_speed.c launch.c median.c
    ../c_tests/cost/traffic.c STACKS mpi)
