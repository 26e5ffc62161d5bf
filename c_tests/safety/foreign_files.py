"""Writes the HDF5 files of foreign_files.c into the working directory.

Every variable is 8 rows of 100 ints, 1000 * row + column, in chunks of one row unless it says
otherwise.
"""

import sys
import zlib

import h5py
import numpy as np
from h5py import h5d, h5p, h5s, h5t, h5z

ROWS, COLUMNS, DAMAGED_ROW = 8, 100, 3
VALUES = (1000 * np.arange(ROWS)[:, None] + np.arange(COLUMNS)).astype("<i4")


def create(file, name, *filters, allocate=h5d.ALLOC_TIME_INCR):
    """A variable with exactly these filters, in this order."""
    properties = h5p.create(h5p.DATASET_CREATE)
    properties.set_chunk((1, COLUMNS))
    properties.set_alloc_time(allocate)
    for step in filters:
        if step == "shuffle":
            properties.set_shuffle()
        elif step == "checksum":
            properties.set_fletcher32()
        else:
            properties.set_filter(h5z.FILTER_DEFLATE, h5z.FLAG_OPTIONAL, (step,))
    space = h5s.create_simple(VALUES.shape)
    variable = h5py.Dataset(h5d.create(file.id, name.encode(), h5t.STD_I32LE, space, properties))
    variable[...] = VALUES
    return variable


def shuffled(row):
    return VALUES[row].view("u1").reshape(-1, 4).T.tobytes()


def write_foreign(path, **options):
    # libnetcdf writes only to files that track the order of their variables.
    with h5py.File(path, "w", track_order=True, **options) as file:
        create(file, "deflate_then_shuffle", 4, "shuffle")
        create(file, "checksum_last", "shuffle", 4, "checksum")
        create(file, "checksum_in_the_middle", "shuffle", "checksum", 4)
        create(file, "deflate_twice", 1, 9)
        create(file, "deflate_level_0", 0)
        create(file, "allocated_early", allocate=h5d.ALLOC_TIME_EARLY)

        masked = create(file, "filter_masks", "shuffle", 4).id
        masked.write_direct_chunk((1, 0), zlib.compress(VALUES[1].tobytes()), 0b01)
        masked.write_direct_chunk((2, 0), shuffled(2), 0b10)
        masked.write_direct_chunk((4, 0), VALUES[4].tobytes(), 0b11)
        padded = create(file, "bytes_after_the_stream", 4).id
        padded.write_direct_chunk((1, 0), zlib.compress(VALUES[1].tobytes()) + b"\0" * 9)

        def add(name, data=VALUES, chunks=(3, 32), **more):
            file.create_dataset(name, data=data, chunks=chunks, **more)

        gzip = {"compression": "gzip", "shuffle": True}
        add("big_endian", VALUES.astype(">i4"), fillvalue=7, **gzip)
        add("big_endian_real", VALUES.astype(">f8"))
        add("contiguous", chunks=None)
        add("one_chunk", chunks=VALUES.shape, **gzip)
        add("one_unlimited", maxshape=(None, COLUMNS), **gzip)
        add("last_unlimited", maxshape=(ROWS, None))
        add("two_unlimited", maxshape=(None, None), **gzip)
        add("scale_offset", scaleoffset=0)
        for name, fill in (("missing_chunks", -5), ("missing_chunks_default_fill", None)):
            add(name, None, shape=VALUES.shape, dtype="<i4", fillvalue=fill, **gzip)
            file[name][3:5, 40:] = VALUES[3:5, 40:]


def set_shuffle_size(path, size):
    """HDF5 sets this parameter itself, but the oldest file format has no checksum over it."""
    with open(path, "r+b") as file:
        file.seek(file.read().index(b"shuffle\0") + 8)
        file.write(size.to_bytes(4, "little"))


def write_odd_shuffle(path, size):
    with h5py.File(path, "w", track_order=True, libver="earliest") as file:
        create(file, "v", "shuffle", 4)
    set_shuffle_size(path, size)


def write_damaged(path):
    raw = VALUES[DAMAGED_ROW].tobytes()
    stream = zlib.compress(raw)
    with h5py.File(path, "w") as file:

        def damage(name, chunk, *filters, mask=0):
            create(file, name, *filters).id.write_direct_chunk((DAMAGED_ROW, 0), chunk, mask)

        damage("garbage", bytes(range(200)), 4)
        damage("truncated_stream", stream[: len(stream) // 2], 4)
        damage("one_byte", stream[:1], 4)
        damage("wrong_adler", stream[:-1] + bytes([stream[-1] ^ 1]), 4)
        damage("inflates_short", zlib.compress(raw[:-4]), "shuffle", 4)
        damage("inflates_long", zlib.compress(raw + b"more"), "shuffle", 4)
        damage("bomb", zlib.compress(bytes(128 << 20), 1), 4)
        damage("wrong_checksum", raw + b"\1\2\3\4", "checksum")
        damage("shorter_than_a_checksum", b"\1\2", "checksum")
        damage("masked_and_short", raw[:100], 4, mask=1)
        damage("masked_and_long", raw * 3, 4, mask=1)


if sys.argv[1] == "damaged":
    write_damaged("damaged.nc")
    write_odd_shuffle("shuffle_size_0.nc", 0)
else:
    write_foreign("earliest.nc", libver="earliest")
    write_foreign("latest.nc", libver=("v110", "v110"))
    write_foreign("user_block.nc", userblock_size=1024)
    write_odd_shuffle("shuffle_size_3.nc", 3)
    write_odd_shuffle("shuffle_size_huge.nc", 0xFFFFFFFF)
