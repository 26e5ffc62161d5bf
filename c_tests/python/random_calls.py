"""Seeded puts and gets with every kind of index and layout. Run as a program, it is the oracle.

`play` makes them through ncgds on any kind of array, and netCDF4's own indexing makes the same ones
in a process without it.
"""

import pickle
import random
import sys

import netCDF4
import numpy as np

LENGTHS = {"time": None, "member": None, "z": 5, "y": 24, "x": 33}
VARIABLES = {
    "plain": ("f8", ("z", "y", "x"), {}),
    "deflated": ("f4", ("time", "y", "x"), {"zlib": True, "chunksizes": (2, 16, 20)}),
    "big_endian": (">i2", ("time", "x"), {"endian": "big"}),
    # nc_put_varm cannot grow these.
    "time_last": ("i4", ("y", "time"), {}),
    "two_unlimited": ("f4", ("time", "member", "x"), {"chunksizes": (2, 2, 33)}),
    # Its result depends on each value's place in the call.
    "groomed": ("f4", ("y", "x"), {"significant_digits": 2, "quantize_mode": "BitGroom"}),
    "scalar": ("f8", (), {}),
}
TYPES = ("i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8")
PUTS = 70


def draw_index(rng, variable, grows):
    """An index, and the shape that it selects."""
    items, shape = [], []
    for dimension in variable.get_dims():
        length, open_ended = len(dimension), grows and dimension.isunlimited()
        reach = length + 2 * open_ended
        choice = rng.random()
        if choice < 0.25 and reach:
            items.append(rng.randrange(-length, reach))
            continue
        if choice < 0.5 and open_ended:
            items.append(slice(rng.randint(0, length), None))
            shape.append(rng.randint(1, 2))
            continue
        low = rng.randrange(reach)
        high, step = rng.randint(low + 1, reach), rng.choice((1, 1, 2, 3))
        item = slice(None) if choice < 0.65 and length else slice(low, high, step)
        if choice > 0.85 and high <= length:
            item = slice(high - 1, low - 1 if low else None, -step)
        items.append(item)
        shape.append(len(range(max(length, high))[item]) if item != slice(None) else length)
    if items[-1:] == [slice(None)] and not variable.get_dims()[-1].isunlimited():
        items[-1:] = rng.choice(([], [...]))
    return tuple(items) or ..., tuple(shape)


def draw_layout(rng, shape, dtype):
    """A packed array of distinct values, and a view of it with that shape."""
    order = list(range(len(shape)))
    if rng.random() < 0.4:
        rng.shuffle(order)
    steps = [rng.choice((1, 1, 1, 2, -1)) for _ in shape]
    halo = rng.choice((0, 0, 1))
    outer = [shape[axis] * abs(steps[axis]) + 2 * halo for axis in order]
    base = (np.arange(np.prod(outer, dtype=int)) * 0.37 + rng.random()) % 100
    base = base.astype(dtype).reshape(outer)
    inner = base[(*(slice(halo, length - halo) for length in outer), ...)]
    view = inner.transpose(np.argsort(order))[(*(slice(None, None, it) for it in steps), ...)]
    return base, view


def play(path, seed, put, get, types=TYPES, **options):
    """Gives the whole array behind each get. put and get take (variable, base, view, index)."""
    rng, results = random.Random(seed), []
    with netCDF4.Dataset(path, "w", **options) as file:
        for name, length in LENGTHS.items():
            file.createDimension(name, length)
        for name, (dtype, dimensions, storage) in VARIABLES.items():
            file.createVariable(name, dtype, dimensions, fill_value=101, **storage)
        file.set_auto_maskandscale(False)
        for _ in range(PUTS):
            variable = file[rng.choice(list(VARIABLES))]
            index, shape = draw_index(rng, variable, grows=True)
            own = variable.dtype.str[1:]
            dtype = own if variable.name == "groomed" else rng.choice(types)
            put(variable, *draw_layout(rng, shape, dtype), index)
        # Stock misplaces the fill past a variable's own end, so all get the same length.
        for variable in file.variables.values():
            last = tuple(max(length, 1) - 1 for length in variable.shape)
            put(variable, *draw_layout(rng, (), variable.dtype.str[1:]), last or ...)
        for _ in range(PUTS):
            variable = file[rng.choice(list(VARIABLES))]
            index, shape = draw_index(rng, variable, grows=False)
            dtype = "f4" if variable.name == "groomed" else rng.choice(types)
            base, view = draw_layout(rng, shape, dtype)
            get(variable, base, view, index)
            results.append(base)
    return results


def stock_put(variable, _base, view, index):
    variable[index] = view


def stock_get(variable, _base, view, index):
    view[...] = variable[index]


def compare(case, seeds, put, get, **options):
    """Fails `case` unless each file, and each array after its get, is as under stock."""
    from support import run

    run(sys.executable, __file__, *seeds)
    for seed in seeds:
        with case.subTest(seed=seed), open(f"stock{seed}.pickle", "rb") as file:
            ours = play(f"ours{seed}.nc", seed, put, get, **options)
            run("same_files", f"stock{seed}.nc", f"ours{seed}.nc")
            for theirs, mine in zip(pickle.load(file), ours, strict=True):
                np.testing.assert_array_equal(mine, theirs)


if __name__ == "__main__":
    for seed in map(int, sys.argv[1:]):
        with open(f"stock{seed}.pickle", "wb") as file:
            pickle.dump(play(f"stock{seed}.nc", seed, stock_put, stock_get), file)
