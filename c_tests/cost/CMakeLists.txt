# What access patterns cost in bytes, system calls and memory, against stock. Never in time.
set(player compare.c file.c pattern.c play.c traffic.c ../random/random.c)

# A quick subset. `NCGDS_TEST_SEEDS=1-500 ctest -R random_patterns` plays more.
ncgds_test(random_patterns SOURCES random_patterns.c draw.c ${player}
    STACKS system conda-2.x TIMEOUT 3600)
ncgds_test(known_patterns SOURCES known_patterns.c ${player} STACKS system conda-2.x TIMEOUT 600)

ncgds_test(working_sets SOURCES working_sets.c ${player} STACKS system TIMEOUT 600)
ncgds_test(resident_size STACKS system TIMEOUT 600)
