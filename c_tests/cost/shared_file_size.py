"""shared_file_size.py MPIEXEC: a shared file is at most 5% larger than stock's, even though its
compressed chunks grow as they are filled in parts."""

import sys
import unittest
from pathlib import Path

from support import LIBRARY, SOURCE, TestCase, run

RANKS = [SOURCE / "c_tests/mpi/run-ranks", sys.argv.pop(1), 2]


class SharedFileSize(TestCase):
    def check(self, chunk_records, chunk_bands, parts):
        layout = [chunk_records, chunk_bands, parts]
        run(*RANKS, "filled_in_parts", "stock.nc", *layout)
        run(*RANKS, "env", f"LD_PRELOAD={LIBRARY}", "filled_in_parts", "ours.nc", *layout)
        run("same_files", "stock.nc", "ours.nc")
        self.assertCarriedTheBulk("written")
        ours, stock = Path("ours.nc").stat().st_size, Path("stock.nc").stat().st_size
        print(f"{ours} bytes, and {stock} under stock")
        self.assertLessEqual(ours, 1.05 * stock)

    def test_chunks_of_both_ranks_filled_a_record_at_a_time(self):
        self.check(chunk_records=4, chunk_bands=2, parts=1)

    def test_chunks_of_one_rank_filled_a_few_rows_at_a_time(self):
        self.check(chunk_records=1, chunk_bands=1, parts=4)


unittest.main()
