"""shared_file_size.py MPIEXEC: shared files whose compressed chunks grow as they are filled in parts.

Whether a grown chunk fits the space that others have left is luck, for stock too. So one layout can
come out larger than stock's and the next smaller, and only all together are held to stock's size.
"""

import sys
import unittest
from pathlib import Path

from support import LIBRARY, SOURCE, TestCase, run

RANKS = [SOURCE / "c_tests/mpi/run-ranks", sys.argv.pop(1), 2]
# The records and bands of a chunk, and the parts in which a rank puts its band.
LAYOUTS = [(4, 2, 1), (2, 2, 1), (6, 2, 1), (4, 1, 1), (1, 1, 4), (1, 2, 3)]


class SharedFileSize(TestCase):
    def ratio_to_stock(self, layout):
        run(*RANKS, "filled_in_parts", "stock.nc", *layout)
        run(*RANKS, "env", f"LD_PRELOAD={LIBRARY}", "filled_in_parts", "ours.nc", *layout)
        run("same_files", "stock.nc", "ours.nc")
        self.assertCarriedTheBulk("written")
        return Path("ours.nc").stat().st_size / Path("stock.nc").stat().st_size

    def test_files_are_as_small_as_stocks_on_average(self):
        ratios = [self.ratio_to_stock(layout) for layout in LAYOUTS]
        self.assertLessEqual(sum(ratios) / len(ratios), 1.02, ratios)
        self.assertLessEqual(max(ratios), 1.12, ratios)


unittest.main()
