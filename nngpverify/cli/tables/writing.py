"""CSV with the shortest digits that read back to the same float64."""

from collections.abc import Iterator

import numpy as np
import orjson

from nngpverify.model.arrays import Array, require_finite

_BLOCK_CELLS = 100_000


def csv_blocks(table: Array) -> Iterator[str]:
    """A 1-D array is one column. orjson formats floats many times as fast as `repr`."""
    table = table.reshape(len(table), -1)
    step = _BLOCK_CELLS // table.shape[1] + 1
    for start in range(0, len(table), step):
        block = np.ascontiguousarray(table[start : start + step])
        require_finite(block, "result")  # JSON would turn these into null
        text = orjson.dumps(block, option=orjson.OPT_SERIALIZE_NUMPY).decode()
        yield text[2:-2].replace("],[", "\n") + "\n"
