# Builds the library and the command with cargo, and copies them into lib/ and bin/ of the build
# tree. Defines the target `ncgds`, and the paths NCGDS_LIBRARY (libncgds.so, a link to
# libncgds.so.0) and NCGDS_COMMAND. PROJECT_VERSION is the one in Cargo.toml.

find_program(CARGO cargo HINTS "$ENV{CARGO_HOME}/bin" "$ENV{HOME}/.cargo/bin" REQUIRED)
set(NCGDS_BINARIES "" CACHE PATH "A folder with libncgds.so and ncgds, to use instead of building")

set(manifest "${PROJECT_SOURCE_DIR}/Cargo.toml")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${manifest}")
file(STRINGS "${manifest}" version_line REGEX "^version = " LIMIT_COUNT 1)
string(REGEX MATCH "[0-9][^\"]*" PROJECT_VERSION "${version_line}")

if(NOT "$ENV{CARGO_TARGET_DIR}" STREQUAL "")
    get_filename_component(cargo_target "$ENV{CARGO_TARGET_DIR}" ABSOLUTE)
else()
    set(cargo_target "${PROJECT_SOURCE_DIR}/target")
endif()

if(CMAKE_BUILD_TYPE STREQUAL "Debug")
    set(cargo_profile dev)
    set(cargo_output "${cargo_target}/debug")
else()
    set(cargo_profile release)
    set(cargo_output "${cargo_target}/release")
endif()

set(cargo_build COMMAND "${CARGO}" build --locked --package ncgds --profile ${cargo_profile}
    --target-dir "${cargo_target}")
if(NCGDS_BINARIES)
    set(cargo_build "")
    set(cargo_output "${NCGDS_BINARIES}")
endif()

set(NCGDS_LIBRARY "${PROJECT_BINARY_DIR}/lib/libncgds.so")
set(NCGDS_COMMAND "${PROJECT_BINARY_DIR}/bin/ncgds")

# Cargo knows best what is out of date, so it always runs. A changed file is replaced, never
# overwritten, because a running program may have it mapped.
add_custom_target(ncgds ALL
    ${cargo_build}
    COMMAND install -C -D "${cargo_output}/libncgds.so" "${NCGDS_LIBRARY}.0"
    COMMAND ln -sf libncgds.so.0 "${NCGDS_LIBRARY}"
    COMMAND install -C -D "${cargo_output}/ncgds" "${NCGDS_COMMAND}"
    BYPRODUCTS "${NCGDS_LIBRARY}.0" "${NCGDS_LIBRARY}" "${NCGDS_COMMAND}"
    WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
    COMMENT "Building libncgds.so and ncgds with cargo"
    USES_TERMINAL VERBATIM)
