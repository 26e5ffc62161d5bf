# A quick subset. `NCGDS_TEST_SEEDS=1-500 ctest -R random_sequences` plays more.
ncgds_test(random_sequences MEMORY host device TIMEOUT 3600
    SOURCES main.c define.c play.c trace.c transfer.c values.c)
