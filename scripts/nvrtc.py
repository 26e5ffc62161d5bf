"""Compiles one CUDA file with NVRTC and prints its PTX. scripts/ptx.sh runs this."""

import ctypes
import sys
from pathlib import Path

# A fused multiply-add would round differently from the host stages.
OPTIONS = ["--gpu-architecture=compute_70", "--std=c++17", "--fmad=false"]


def text_of(nvrtc: ctypes.CDLL, program: ctypes.c_void_p, what: str) -> str:
    """Fetches the program's "PTX" or "ProgramLog"."""
    size = ctypes.c_size_t()
    nvrtc[f"nvrtcGet{what}Size"](program, ctypes.byref(size))
    text = ctypes.create_string_buffer(size.value)
    nvrtc[f"nvrtcGet{what}"](program, text)
    return text.value.decode()


def compile_to_ptx(source: Path) -> str:
    """Exits with the compiler's messages if it has any, even warnings."""
    nvrtc = ctypes.CDLL("libnvrtc.so.12")
    program = ctypes.c_void_p()
    status = nvrtc.nvrtcCreateProgram(
        ctypes.byref(program), source.read_bytes(), source.name.encode(), 0, None, None
    )
    if status != 0:
        sys.exit(f"nvrtcCreateProgram failed with status {status}")
    options = [option.encode() for option in [*OPTIONS, f"--include-path={source.parent}"]]
    status = nvrtc.nvrtcCompileProgram(
        program, len(options), (ctypes.c_char_p * len(options))(*options)
    )
    log = text_of(nvrtc, program, "ProgramLog")
    if status != 0 or log:
        sys.exit(log or f"nvrtcCompileProgram failed with status {status}")
    return text_of(nvrtc, program, "PTX")


if __name__ == "__main__":
    sys.stdout.write(compile_to_ptx(Path(sys.argv[1])))
