# Built with the tests, but only a person runs it at full size. costs.c says how.
ncgds_program(costs SOURCES costs.c field.c patterns.c STACKS system)
