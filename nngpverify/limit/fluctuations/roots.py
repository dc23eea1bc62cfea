"""Covariance matrices from users, and the derivative of their square root (Trevisan, 2.16)."""

from typing import Any

import numpy as np

from nngpverify.model.arrays import Array, real_array
from nngpverify.model.errors import InputError

_ROUNDING = 1e-12


def symmetric(values: Any, name: str, size: int | None = None) -> Array:
    matrix = real_array(values, name)
    side = size or (len(matrix) if matrix.ndim and matrix.size else 1)
    if matrix.shape != (side, side):
        raise InputError(f"{name} must be a {side} x {side} matrix; its shape is {matrix.shape}.")
    if np.abs(matrix - matrix.T).max() > _ROUNDING * np.abs(matrix).max():
        raise InputError(f"{name} must be symmetric. Use ({name} + {name}.T) / 2.")
    return matrix / 2 + matrix.T / 2


def covariance_matrix(values: Any, name: str) -> Array:
    matrix = symmetric(values, name)
    least, *_ = eigenvalues = np.linalg.eigvalsh(matrix)
    if least < -_ROUNDING * eigenvalues[-1] or matrix.diagonal().min() < 0:
        raise InputError(f"{name} is not a covariance matrix: it has the eigenvalue {least:.3g}.")
    return matrix


def root_derivative(kernel: Array, direction: Array) -> Array:
    """The X that solves sqrt(K) X + X sqrt(K) = H, for a matrix H or a stack of them.

    In K's eigenvectors, X_ij = H_ij / (sqrt(lambda_i) + sqrt(lambda_j)). A singular K has a
    derivative only along an H that lies in its range.
    """
    values, vectors = np.linalg.eigh(kernel)
    null = values <= len(values) * np.finfo(float).eps * values[-1]
    turned = vectors.T @ direction @ vectors
    if np.abs(turned[..., null, :]).max(initial=0) > 1e-7 * np.abs(turned).max():
        raise InputError(
            "K is singular and H leaves its range, so sqrt(K) has no derivative along H. "
            "Drop the rows that `degeneracy` names."
        )
    roots = np.sqrt(np.where(null, np.inf, values))
    derivative: Array = vectors @ (turned / (roots[:, None] + roots)) @ vectors.T
    return derivative


def root_covariance(kernel: Array, covariance: Array) -> Array:
    """The covariance of the entries of sqrt(S), from that of the entries of S."""
    return root_derivative(kernel, root_derivative(kernel, covariance).transpose(2, 3, 0, 1))
