import io

import numpy as np

from nngpverify.cli.tables.writing import csv_blocks


def test_every_float_reads_back_exactly():
    bits = np.random.default_rng(0).integers(0, 2**64, (400, 300), dtype=np.uint64)
    table = np.nan_to_num(bits.view(np.float64)).T
    table[0, :2] = 5e-324, -0.0
    read = np.loadtxt(io.StringIO("".join(csv_blocks(table))), delimiter=",")
    assert read.tobytes() == table.tobytes()


def test_a_diagonal_is_one_column():
    assert "".join(csv_blocks(np.array([0.1, 2.0]))) == "0.1\n2.0\n"
