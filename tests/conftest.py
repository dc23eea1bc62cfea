import ctypes
import shutil
import subprocess

import numpy as np
import pytest


def _in_c(source, folder):
    if not shutil.which("gcc"):
        pytest.skip("gcc is not installed")
    (folder / "kernel.c").write_text(source)
    flags = ["-std=c99", "-O2", "-Wall", "-Wextra", "-pedantic", "-Werror", "-shared", "-fPIC"]
    subprocess.run(["gcc", *flags, "kernel.c", "-o", "kernel.so", "-lm"], cwd=folder, check=True)
    return ctypes.CDLL(str(folder / "kernel.so"))


@pytest.fixture(scope="session")
def load(tmp_path_factory):
    """load(source, target): the names that generated code defines, or its compiled library."""

    def load(source, target="numpy"):
        if target == "c":
            return _in_c(source, tmp_path_factory.mktemp("c"))
        if target == "jax":
            pytest.importorskip("jax").config.update("jax_enable_x64", True)
        if target == "torch":
            pytest.importorskip("torch")
        names = {"__name__": "generated"}
        exec(compile(source, "<generated>", "exec"), names)
        return names

    return load


@pytest.fixture(scope="session")
def on_arrays(load):
    """on_arrays(source, target): the generated `kernel` as a function of NumPy arrays."""

    def on_arrays(source, target):
        loaded = load(source, target)

        def call(*arrays):
            if target == "c":
                wide = arrays[0].dtype == np.float64
                function = loaded.kernel if wide else loaded.kernelf
                function.restype = ctypes.c_double if wide else ctypes.c_float
                function.argtypes = [function.restype] * len(arrays)
                return np.array([function(*p) for p in zip(*arrays, strict=True)], arrays[0].dtype)
            if target == "torch":
                return loaded["kernel"](*map(loaded["torch"].from_numpy, arrays)).numpy()
            return np.asarray(loaded["kernel"](*arrays))

        return call

    return on_arrays
