#!/usr/bin/env bash
# Installs the Python package, and beside it all that `cmake --install` does.
set -euo pipefail

rust_host=$(rustc --print host-tuple | tr a-z- A-Z_)
export "CARGO_TARGET_${rust_host}_LINKER=$CC"

# shellcheck disable=SC2086 # The compiler's package gives several options in it.
cmake -S . -B build-conda -G Ninja ${CMAKE_ARGS:-} -DBUILD_TESTING=OFF \
    -DCMAKE_INSTALL_PREFIX="$PREFIX" -DCMAKE_INSTALL_LIBDIR=lib
cmake --build build-conda
NCGDS_BINARIES=target/release "$PYTHON" -m pip install --no-deps --no-build-isolation .

# The environment gets one library and one command, which needs no Python to start.
rm "$PREFIX/bin/ncgds"
cmake --install build-conda
for file in bin/ncgds lib/libncgds.so.0 include/netcdf_gds.h; do
    ln -sfr "$PREFIX/$file" "$SP_DIR/ncgds/$file"
done

"$PYTHON" packaging/notices.py "$(command -v cargo)" notices
