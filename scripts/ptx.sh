#!/bin/sh
# Compiles the CUDA kernels into the PTX that the library embeds, and checks that it assembles
# without register spills. Needs no GPU and no CUDA toolkit, only python3 with pip.
#
#   scripts/ptx.sh           rewrite src/stages/device/kernels.ptx
#   scripts/ptx.sh --check   change nothing, and fail if that file is out of date
set -eu

# The oldest CUDA that we support: a driver refuses PTX newer than itself.
version=12.0.140
root=$(cd "$(dirname "$0")/.." && pwd)
committed=$root/src/stages/device/kernels.ptx
tools=${NCGDS_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/ncgds}/cuda-$version

case "$*" in
"" | --check) ;;
*)
    echo "usage: $0 [--check]" >&2
    exit 2
    ;;
esac

if [ ! -e "$tools/complete" ]; then
    echo "Installing NVRTC and ptxas $version into $tools"
    python3 -m pip install --quiet --disable-pip-version-check --no-deps --upgrade \
        --target "$tools" "nvidia-cuda-nvrtc-cu12==$version" "nvidia-cuda-nvcc-cu12==$version"
    touch "$tools/complete"
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

LD_LIBRARY_PATH=$tools/nvidia/cuda_nvrtc/lib python3 "$root/scripts/nvrtc.py" \
    "$root/src/stages/device/cuda/kernels.cu" >"$work/kernels.ptx"

for gpu in sm_70 sm_80 sm_90; do
    if ! "$tools/nvidia/cuda_nvcc/bin/ptxas" --gpu-name "$gpu" --verbose --warn-on-spills \
        --warning-as-error --output-file "$work/cubin" "$work/kernels.ptx" 2>"$work/log"; then
        cat "$work/log" >&2
        exit 1
    fi
    awk -v gpu="$gpu" '
        /Function properties for/ { name = $NF }
        /stack frame/ { sub(/^ */, ""); frame = $0 }
        /Used/ { gsub(/.*Used |, [0-9]+ bytes cmem.*/, ""); print gpu, name ": " $0 ", " frame }
    ' "$work/log"
done

if [ $# -eq 0 ]; then
    cp "$work/kernels.ptx" "$committed"
elif ! cmp -s "$work/kernels.ptx" "$committed"; then
    echo "$committed does not match its source: run scripts/ptx.sh" >&2
    exit 1
fi
