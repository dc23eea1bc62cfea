"""Compile plain Python loops with Numba, and keep the machine code between runs.

An entry of the cache is built aside, sealed with a checksum and renamed into place. So processes
can share the cache, and damaged machine code is rebuilt instead of run.
"""

import hashlib
import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

_lock = threading.Lock()
_SEAL = "seal"


def compiled(source: str, name: str, signature: str) -> Callable[..., Any]:
    """The function `name` of the module text `source`, as machine code that releases the GIL.

    The module's other functions are inlined into it. `source` is our own text, never a user's.
    """
    with _lock:
        return _load(source, name, signature)


def cache_directory() -> Path:
    if chosen := os.environ.get("NNGPVERIFY_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "nngpverify")


@cache
def _load(source: str, name: str, signature: str) -> Callable[..., Any]:
    import numba
    from llvmlite import binding

    host = (sys.version, numba.__version__, binding.get_host_cpu_features().flatten())
    key = hashlib.sha256(repr((source, name, signature, host)).encode()).hexdigest()[:24]
    entry = cache_directory() / key
    if _is_sealed(entry):
        with suppress(Exception):  # whatever is wrong with a cache, compiling again mends it
            return _compile(source, name, signature, key, entry)
    try:
        entry.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=entry.parent) as scratch:
            draft = Path(scratch, key)
            draft.mkdir()
            (draft / "loop.py").write_text(source, encoding="utf-8")
            function = _compile(source, name, signature, key, draft)
            (draft / _SEAL).write_bytes(_checksum(draft))
            if not _is_sealed(entry):
                shutil.rmtree(entry, ignore_errors=True)
            with suppress(OSError):  # another process got there first
                draft.rename(entry)
            return function
    except OSError:
        return _compile(source, name, signature, key, None)


def _compile(
    source: str, name: str, signature: str, key: str, folder: Path | None
) -> Callable[..., Any]:
    import numba

    module = sys.modules[f"nngpverify_loop_{key}"] = ModuleType(f"nngpverify_loop_{key}")
    exec(compile(source, str(folder / "loop.py") if folder else "<loop>", "exec"), vars(module))
    # FMA contraction is allowed; reassociation would undo the stable forms.
    options = {"fastmath": {"contract"}, "error_model": "numpy", "nogil": True}
    for other, value in list(vars(module).items()):
        if (
            isinstance(value, FunctionType)
            and value.__module__ == module.__name__
            and other != name
        ):
            setattr(module, other, numba.njit(forceinline=True, **options)(value))
    function: Callable[..., Any] = numba.njit(signature, cache=folder is not None, **options)(
        getattr(module, name)
    )
    return function


def _checksum(folder: Path) -> bytes:
    digest = hashlib.sha256()
    for path in sorted(folder.rglob("*")):
        if path.is_file() and path.name != _SEAL:
            digest.update(path.read_bytes())
    return digest.digest()


def _is_sealed(folder: Path) -> bool:
    try:
        return (folder / _SEAL).read_bytes() == _checksum(folder)
    except OSError:
        return False
