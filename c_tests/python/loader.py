"""loader.py METHOD ENDING [enable]: two workers read the records of in.nc, and never close it.

METHOD is multiprocessing's. The workers end when their pool is "closed" or "terminated".
"""

import functools
import multiprocessing
import sys

import netCDF4


@functools.cache
def dataset():
    return netCDF4.Dataset("in.nc")


def load(record):
    return float(dataset()["ta"][record].sum())


if __name__ == "__main__":
    method, ending, *enable = sys.argv[1:]
    if enable:
        import ncgds
        ncgds.enable()
    pool = multiprocessing.get_context(method).Pool(2)
    assert pool.map(load, range(8), chunksize=1) == [64.0 * 64] * 8
    if ending == "closed":
        pool.close()
    else:
        pool.terminate()
    pool.join()
