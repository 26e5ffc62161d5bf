"""A user's script: writes one compressed variable of 1 MiB to the file that it is given."""

import sys

import ncgds
import netCDF4
import numpy

ncgds.enable()
field = numpy.arange(4 * 256 * 256, dtype="f4").reshape(4, 256, 256)
with netCDF4.Dataset(sys.argv[1], "w") as file:
    for name, size in ("time", None), ("y", 256), ("x", 256):
        file.createDimension(name, size)
    ta = file.createVariable("ta", "f4", ("time", "y", "x"), zlib=True, chunksizes=(1, 256, 256))
    for time in range(3):
        ta[time] = field[time]
    ncgds.put(ta, field[3], index=3)
