# Each runs a quick subset. `NCGDS_TEST_SEEDS=1-500 ctest -R classic_sequences` plays more.
ncgds_program(classic_sequences STACKS serial conda-4.7.4
    SOURCES bytes.c call.c define.c differences.c header.c huge.c known.c limits.c main.c play.c
            read_back.c second_open.c transfer.c
            ../random/random.c ../random/trace.c ../random/values.c)

# The last argument before the stacks is the default range of seeds. The ranges differ, so that a
# quick run of all the tests plays many sequences.
function(classic_sequences name seeds)
    ncgds_test(${name} PROGRAM classic_sequences TIMEOUT 7200 ENV QUICK_SEEDS=${seeds} ${ARGN})
endfunction()

list(GET NCGDS_STACKS_serial 0 first_stack)
classic_sequences(classic_sequences 1-20 STACKS serial conda-4.7.4 MEMORY host device)
classic_sequences(classic_sequences_in_background 21-40 STACKS ${first_stack}
    MEMORY host simulator ENV "NCGDS_BACKGROUND=*")
classic_sequences(classic_sequences_compressed 1-20 STACKS serial conda-4.7.4
    ENV "NCGDS_COMPRESS=*")
classic_sequences(classic_sequences_compressed 21-30 STACKS ${first_stack} MEMORY device
    ENV "NCGDS_COMPRESS=*")
classic_sequences(classic_sequences_compressed_in_background 31-40 STACKS ${first_stack}
    ENV "NCGDS_COMPRESS=*" "NCGDS_BACKGROUND=*")
