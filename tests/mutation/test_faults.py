from pathlib import Path

import nngpverify
from tests.mutation.faults import FAULTS


def test_each_fault_still_has_one_place_to_go():
    package = Path(nngpverify.__file__).parent
    for file, right, _ in (fault for group in FAULTS.values() for fault in group):
        assert (package / file).read_text().count(right) == 1, (file, right)
