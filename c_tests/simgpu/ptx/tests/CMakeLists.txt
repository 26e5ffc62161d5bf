function(snippet_test name)
    ncgds_test(ptx_${name} SOURCES ${name}.c snippet.c STACKS system SHIM stock
        LIBRARIES cuda-driver ${ARGN})
endfunction()

snippet_test(instructions MEMORY device)
snippet_test(checks MEMORY simulator)
snippet_test(counting MEMORY simulator)
snippet_test(loading MEMORY simulator ENV "EMBEDDED_PTX=${embedded_ptx}")
