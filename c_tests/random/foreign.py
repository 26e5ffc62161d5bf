"""foreign.py FIRST-LAST: writes the HDF5 files that random_sequences starts from.

Each seed's folder gets stock.nc and ours.nc, which are alike, and stock-target.nc and
ours-target.nc, which they link to. A variable's name starts with its kind, for foreign.c. Every
dataset is as long as its dimensions.
"""

import itertools
import math
import random
import sys
import zlib
from pathlib import Path

import h5py
import numpy as np

TYPES = ["i1", "u1", "<i2", "<u2", "<i4", "<u4", "<i8", "<f4", "<f4", "<f8", ">i4", ">f8"]
RECORDS = 0  # the index of the unlimited dimension
SKIP_FIRST, SKIP_SECOND = 0b01, 0b10


class Maker:
    """Fills a file, and the target of its external links, with what a seed draws."""

    def __init__(self, seed, file, target):
        self.random = random.Random(seed)
        self.noise = np.random.default_rng(seed)
        self.file, self.target = file, target
        self.groups = [file, file.create_group("g1", track_order=True)]
        self.numbers = itertools.count()
        self.lengths = [self.random.randint(*limits) for limits in ((1, 6), (7, 14), (15, 90))]
        self.scales = [self.add_scale(dim) for dim in range(len(self.lengths))]

    def chance(self, percent):
        return self.random.randrange(100) < percent

    def place(self, kind):
        """A group, and a new name."""
        return self.random.choice(self.groups), f"{kind}{next(self.numbers)}"

    def add_scale(self, dim):
        values = np.arange(self.lengths[dim], dtype="<i4")
        growth = {"maxshape": (None,), "chunks": (4,)} if dim == RECORDS else {}
        scale = self.file.create_dataset(f"d{dim}", data=values, **growth)
        scale.make_scale(f"d{dim}")
        return scale

    def attach_scales(self, dataset, dims):
        for axis, dim in enumerate(dims):
            dataset.dims[axis].attach_scale(self.scales[dim])

    def some_dims(self, unlimited):
        fixed = self.random.choice([[1], [2], [1, 2], [2, 1]])
        return [RECORDS, *fixed[: self.random.randint(0, 2)]] if unlimited else fixed

    def create(self, group, name, dims, most_records=None, **filters):
        """A dataset with values. Unless `filters` are given, its layout is random."""
        shape = tuple(self.lengths[dim] for dim in dims)
        options = {"dtype": self.random.choice(TYPES)}
        if self.chance(50):
            options["fillvalue"] = self.random.randint(1, 100)
        if filters or RECORDS in dims or self.chance(70):
            cuts = self.random.choice([1, 2, 4, 4])
            options["chunks"] = tuple(self.random.randint(math.ceil(n / cuts), n) for n in shape)
            options |= filters or {
                "compression": "gzip" if self.chance(50) else None,
                "shuffle": self.chance(50),
                "fletcher32": self.chance(15),
            }
        if RECORDS in dims:
            options["maxshape"] = (most_records, *shape[1:])
        dataset = group.create_dataset(name, shape, **options)
        # The chunks of the other rows stay unallocated.
        rows = self.random.randint(1, shape[0]) if self.chance(30) else shape[0]
        dataset[:rows] = self.noise.integers(0, 120, (rows, *shape[1:]))
        if group.file == self.file:
            self.attach_scales(dataset, dims)
        return dataset

    def add_plain(self):
        self.create(*self.place("plain"), self.some_dims(self.chance(50)))

    def add_bounded(self):
        most_records = self.lengths[RECORDS] + self.random.randint(0, 6)
        dataset = self.create(*self.place("bounded"), self.some_dims(True), most_records)
        dataset.attrs["most_records"] = most_records

    def add_soft_link(self):
        dataset = self.create(*self.place("aliased"), self.some_dims(self.chance(50)))
        group, name = self.place("soft")
        group[name] = h5py.SoftLink(dataset.name)

    def add_hard_link(self):
        dataset = self.create(*self.place("aliased"), self.some_dims(self.chance(50)))
        group, name = self.place("hard")
        group[name] = dataset

    def add_external_link(self):
        group, name = self.place("external")
        self.create(self.target, name, self.some_dims(self.chance(40)))
        group[name] = h5py.ExternalLink(Path(self.target.filename).name, name)

    def add_virtual(self):
        dims = self.some_dims(False)
        group, name = self.place("source")
        is_local = self.chance(70)
        source = self.create(group if is_local else self.target, name, dims)
        path = "." if is_local else Path(self.target.filename).name
        layout = h5py.VirtualLayout(source.shape, source.dtype)
        layout[...] = h5py.VirtualSource(path, source.name, source.shape)
        group, name = self.place("virtual")
        self.attach_scales(group.create_virtual_dataset(name, layout), dims)

    def add_masked(self):
        """Stores some chunks with filters skipped.

        Stock keeps the old mask if it rewrites such a chunk with the same size. So each has a size
        that the whole pipeline cannot give, or is too large for that to be likely.
        """
        deflate = self.chance(75)
        second = {"compression": "gzip"} if deflate else {"fletcher32": True}
        dims = [RECORDS, 1, 2] if self.chance(50) else [1, 2]
        dataset = self.create(*self.place("masked"), dims, shuffle=True, **second)
        for slices in dataset.iter_chunks():
            values = self.noise.integers(0, 120, dataset.chunks).astype(dataset.dtype)
            raw = values.tobytes()
            shuffled = values.view("u1").reshape(-1, values.itemsize).T.tobytes()
            choices = [None]
            if deflate:
                choices.append((zlib.compress(raw).ljust(2 * len(raw) + 64, b"\0"), SKIP_FIRST))
            if not deflate or len(raw) >= 1024:
                choices += [(shuffled, SKIP_SECOND), (raw, SKIP_FIRST | SKIP_SECOND)]
            if chunk := self.random.choice(choices):
                dataset.id.write_direct_chunk(tuple(s.start for s in slices), *chunk)

    def add_variables(self):
        kinds = [
            self.add_bounded,
            self.add_soft_link,
            self.add_hard_link,
            self.add_external_link,
            self.add_virtual,
            self.add_masked,
        ]
        self.add_plain()
        for add in self.random.choices(kinds, k=self.random.randint(1, 3)):
            add()


def write_files(seed, player):
    folder = Path(f"seed-{seed}")
    folder.mkdir(exist_ok=True)
    # libnetcdf writes only to files that track the order of their variables.
    options = {"track_order": True, "libver": ("v110" if seed % 3 == 0 else "earliest", "v110")}
    with (
        h5py.File(folder / f"{player}.nc", "w", **options) as file,
        h5py.File(folder / f"{player}-target.nc", "w", **options) as target,
    ):
        Maker(seed, file, target).add_variables()


first, last = map(int, sys.argv[1].split("-"))
for seed, player in itertools.product(range(first, last + 1), ("stock", "ours")):
    write_files(seed, player)
