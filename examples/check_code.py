"""Find the faults of a hand-written ReLU kernel, and repair them."""

import numpy as np

import nngpverify as nv


def clipped(var1, var2, cov):
    scale = np.sqrt(var1 * var2)
    theta = np.arccos(np.clip(cov / scale, -1 + 1e-5, 1 - 1e-5))
    return scale * (np.sin(theta) + (np.pi - theta) * np.cos(theta)) / (2 * np.pi)


def repaired(var1, var2, cov):
    scale = np.sqrt(var1) * np.sqrt(var2)
    theta = np.arccos(np.clip(cov / np.where(scale > 0, scale, 1), -1, 1))
    return scale * (np.sin(theta) + (np.pi - theta) * np.cos(theta)) / (2 * np.pi)


if __name__ == "__main__":
    print(nv.check("relu", clipped))
    assert nv.check("relu", repaired)
