"""Says which libnetcdf this Python's netCDF4 calls. python.rs runs it, and reads the answer.

It must run on any Python that a user may have, so it uses no recent syntax.
"""

import sys

# The working folder may hold a netCDF4.py, or an os.py, of the user's own.
sys.path[:] = [folder for folder in sys.path if folder]

import os

try:
    here = os.path.realpath(".")
    if not here.endswith("-packages"):
        sys.path[:] = [folder for folder in sys.path if os.path.realpath(folder) != here]

    __import__("netCDF4")
    import ctypes

    # In the loader's order: the global scope, then what the extension is linked to.
    extension = sys.modules["netCDF4._netCDF4"].__file__ or ""
    scopes = [ctypes.CDLL(None), ctypes.CDLL(extension)]
    functions = [scope.nc_inq_libvers for scope in scopes if hasattr(scope, "nc_inq_libvers")]
    address = (functions and ctypes.cast(functions[0], ctypes.c_void_p).value) or 0

    answer = b"failed its netCDF4 has no shared libnetcdf"
    with open("/proc/self/maps", "rb") as maps:
        for line in maps:
            fields = line.rstrip(b"\n").split(None, 5)
            start, end = (int(bound, 16) for bound in fields[0].split(b"-"))
            if start <= address < end and not os.path.samefile(fields[5], extension):
                in_venv = sys.prefix != getattr(sys, "base_prefix", sys.prefix)
                answer = (b"venv " if in_venv else b"loads ") + fields[5]
except Exception as error:  # noqa: BLE001 (a broken package can raise anything)
    if isinstance(error, ImportError) and getattr(error, "name", None) == "netCDF4":
        answer = b"absent "
    else:
        words = [type(error).__name__ + ":", *str(error).split()]
        answer = b"failed " + " ".join(words).encode("utf-8", "replace")[:300]

os.write(1, b"\nncgds-answer " + answer + b"\n")
os._exit(0)
