# Each runs a quick subset. `NCGDS_TEST_SEEDS=1-500 ctest -R classic_sequences` plays more.
ncgds_program(classic_sequences STACKS serial conda-4.7.4
    SOURCES bytes.c call.c define.c differences.c header.c huge.c known.c limits.c main.c play.c
            read_back.c second_open.c transfer.c
            ../random/random.c ../random/trace.c ../random/values.c)

# By default each test plays `count` seeds of its own, so that together they play many.
set(last_seed 0)
function(classic_sequences name count)
    math(EXPR first "${last_seed} + 1")
    math(EXPR last "${last_seed} + ${count}")
    set(last_seed ${last} PARENT_SCOPE)
    ncgds_test(${name} PROGRAM classic_sequences TIMEOUT 7200 ENV QUICK_SEEDS=${first}-${last}
        ${ARGN})
endfunction()

list(GET NCGDS_STACKS_serial 0 first_stack)
set(background "NCGDS_BACKGROUND=*")
set(compress "NCGDS_COMPRESS=*")

foreach(stack IN LISTS NCGDS_STACKS_serial ITEMS conda-4.7.4)
    set(device simulator)
    if(stack STREQUAL first_stack)
        set(device device)
    endif()
    classic_sequences(classic_sequences 50 STACKS ${stack})
    classic_sequences(classic_sequences 10 STACKS ${stack} MEMORY ${device})
    classic_sequences(classic_sequences_compressed 15 ENV ${compress} STACKS ${stack})
endforeach()

set(first STACKS ${first_stack})
classic_sequences(classic_sequences_in_background 50 ENV ${background} ${first})
classic_sequences(classic_sequences_in_background 10 ENV ${background} ${first} MEMORY simulator)
classic_sequences(classic_sequences_compressed 6 ENV ${compress} ${first} MEMORY device)
classic_sequences(classic_sequences_compressed_in_background 15
    ENV ${compress} ${background} ${first})
