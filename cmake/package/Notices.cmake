# Run by CPack: adds the licences of everything that is linked statically to a binary package.

cmake_minimum_required(VERSION 3.20)
set(docdir "${CPACK_TEMPORARY_DIRECTORY}${CPACK_PACKAGING_INSTALL_PREFIX}/${CPACK_NCGDS_DOCDIR}")
set(notices "${docdir}/THIRD-PARTY-NOTICES")

function(output_of out)
    execute_process(COMMAND ${ARGN} WORKING_DIRECTORY "${CPACK_NCGDS_SOURCE_DIR}"
        OUTPUT_VARIABLE output OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
    set(${out} "${output}" PARENT_SCOPE)
endfunction()

# Many crates ship the same text, which is given once.
macro(add_notice owner text_variable)
    string(SHA1 hash "${${text_variable}}")
    if(DEFINED owner_of_${hash})
        file(APPEND "${notices}" "\n==== ${owner}: the same as ${owner_of_${hash}}\n")
    else()
        file(APPEND "${notices}" "\n==== ${owner}\n\n${${text_variable}}\n")
        set(owner_of_${hash} "${owner}")
    endif()
endmacro()

cmake_path(REPLACE_FILENAME CPACK_NCGDS_CARGO rustc OUTPUT_VARIABLE rustc)
output_of(host "${rustc}" --print host-tuple)
output_of(tree "${CPACK_NCGDS_CARGO}" tree --locked --package ncgds --edges normal,no-proc-macro
    --prefix none)
output_of(metadata "${CPACK_NCGDS_CARGO}" metadata --locked --format-version 1
    --filter-platform ${host})
string(REGEX MATCHALL "\n[^ ]+ v[^ \n]+" crates "${tree}")
list(TRANSFORM crates REPLACE "\n(.*) v" "\\1-")
list(REMOVE_DUPLICATES crates)
list(SORT crates)

file(WRITE "${notices}" "libncgds.so and ncgds contain the following software.\n")
foreach(crate IN LISTS crates)
    string(REPLACE "+" "[+]" pattern "${crate}")
    if(NOT metadata MATCHES "\"manifest_path\":\"([^\"]*/${pattern})/Cargo.toml\"")
        message(FATAL_ERROR "Cannot find the source of ${crate}")
    endif()
    set(source "${CMAKE_MATCH_1}")
    file(GLOB_RECURSE files RELATIVE "${source}"
        "${source}/LICEN[CS]E*" "${source}/COPY*" "${source}/NOTICE*")
    if(NOT files)
        message(FATAL_ERROR "${crate} ships no licence file")
    endif()
    foreach(name IN LISTS files)
        file(READ "${source}/${name}" text)
        add_notice("${crate}/${name}" text)
    endforeach()
endforeach()

output_of(sysroot "${rustc}" --print sysroot)
set(text "MIT OR Apache-2.0; copyright The Rust Project Contributors.")
if(EXISTS "${sysroot}/share/doc/rust/COPYRIGHT-library.html")
    file(COPY "${sysroot}/share/doc/rust/COPYRIGHT-library.html" DESTINATION "${docdir}")
    string(APPEND text " Its full notices are in COPYRIGHT-library.html.")
endif()
add_notice("The Rust standard library" text)
