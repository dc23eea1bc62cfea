"""Each test starts new processes, since a process keeps the code that it has compiled."""

import os
import subprocess
import sys

_SCRIPT = """
from nngpverify.runtime.jit import compiled
loop = compiled("def twice(v):\\n    return 2 * v\\n", "twice", "f8(f8)")
print(loop(21.0), sum(loop.stats.cache_hits.values()))
"""


def start(cache):
    environment = {**os.environ, "NNGPVERIFY_CACHE": str(cache)}
    command = [sys.executable, "-c", _SCRIPT]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)


def finish(process):
    value, hits = process.communicate()[0].split()
    assert value == "42.0"
    return "loaded" if int(hits) else "compiled"


def test_processes_share_a_cache_and_mend_a_damaged_one(tmp_path):
    assert "compiled" in [finish(process) for process in [start(tmp_path), start(tmp_path)]]
    assert len(list(tmp_path.iterdir())) == 1
    assert finish(start(tmp_path)) == "loaded"
    [code] = tmp_path.rglob("*.nbc")
    code.write_bytes(code.read_bytes()[:-100] + bytes(100))
    assert finish(start(tmp_path)) == "compiled"
    assert finish(start(tmp_path)) == "loaded"


def test_a_cache_that_cannot_be_written(tmp_path):
    (tmp_path / "file").touch()
    assert finish(start(tmp_path / "file" / "cache")) == "compiled"
