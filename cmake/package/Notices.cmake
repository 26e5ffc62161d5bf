# Run by CPack: adds the licences of everything that is linked statically to a binary package.

cmake_minimum_required(VERSION 3.20)
set(docdir "${CPACK_TEMPORARY_DIRECTORY}${CPACK_PACKAGING_INSTALL_PREFIX}/${CPACK_NCGDS_DOCDIR}")

find_program(python python3 REQUIRED)
execute_process(COMMAND_ERROR_IS_FATAL ANY COMMAND
    "${python}" "${CPACK_NCGDS_SOURCE_DIR}/packaging/notices.py" "${CPACK_NCGDS_CARGO}" "${docdir}")
