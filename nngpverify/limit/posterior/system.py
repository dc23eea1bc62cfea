"""The linear system A = K + noise I, and what rounding does to its solutions.

Rounding in the kernel and in Cholesky's method acts as an error E_ab of about u d_a d_b in the
joint covariance, where d^2 is its diagonal. With alpha = A^-1 y and w = A^-1 k, to first order,

    error of the mean k.alpha        = e.alpha - w.E alpha       ~  u (d + |D w|) |D alpha|
    error of the variance d^2 - k.w  = e_0 - 2 e.w + w.E w       ~  u (d + |D w|)^2

|D w| is the root mean square of k.(A^-1 D z) over a few fixed Gaussian probes z, so these errors
cost no solve for each test input.
"""

import math

import numpy as np
from scipy.linalg import blas, lapack

from nngpverify.limit.posterior.problem import Problem
from nngpverify.model.arrays import Array

_PROBES = 16
_LARGEST_DISTURBANCE = 0.1  # |A^-1 E|: past this, first order says nothing


class System:
    """One Cholesky factorisation. Use it only if it `is_regular`. `rounding` is u."""

    def __init__(self, problem: Problem, noise_var: float, rounding: float) -> None:
        matrix = problem.net.nngp(problem.x_train)
        size, outputs = problem.targets.shape
        np.einsum("aa->a", matrix)[...] += noise_var
        self.scale = np.sqrt(matrix.diagonal())
        self.rounding = rounding
        self.factor, self._failed_at = lapack.dpotrf(matrix.T, lower=1, overwrite_a=1, clean=0)
        self.is_regular = False
        if self._failed_at:
            return
        d = self.scale[:, None]
        probes = np.random.default_rng(0).standard_normal((size, _PROBES)) / math.sqrt(_PROBES)
        whitened = self.whiten(np.hstack([problem.targets, d * probes]))
        self._solutions = blas.dtrsm(1.0, self.factor, whitened, lower=1, trans_a=1)
        norms = np.hypot.reduce(d * self._solutions, axis=0)
        self._alpha_norms = norms[:outputs]
        self._misfit = float(np.square(whitened[:, :outputs]).sum())
        self.inverse_norm = float(np.hypot.reduce(norms[outputs:]))  # of D A^-1 D, Frobenius's
        disturbance = self.rounding * math.sqrt(size) * self.inverse_norm
        self.is_regular = disturbance <= _LARGEST_DISTURBANCE

    def whiten(self, columns: Array) -> Array:
        """L^-1 times the columns."""
        return np.asarray(blas.dtrsm(1.0, self.factor, columns, lower=1))

    def predict(self, cross: Array, prior_variance: Array) -> tuple[Array, Array, Array]:
        """The mean, its error and the variance's error, from K(train, test)."""
        products = blas.dgemm(1.0, cross, self._solutions, trans_a=1)
        mean, probed = products[:, :-_PROBES], products[:, -_PROBES:]
        reach = np.sqrt(prior_variance) + np.sqrt(np.vecdot(probed, probed))
        return mean, self.rounding * np.outer(reach, self._alpha_norms), self.rounding * reach**2

    def log_marginal_likelihood(self) -> tuple[float, float]:
        """log N(y; 0, A), summed over the outputs, and its error."""
        size, outputs = len(self.scale), len(self._alpha_norms)
        volume = np.log(self.factor.diagonal()).sum() + size * math.log(2 * math.pi) / 2
        value = -self._misfit / 2 - outputs * volume
        gain = np.square(self._alpha_norms).sum() + outputs * math.sqrt(size) * self.inverse_norm
        return float(value), float(self.rounding * (gain + abs(value)))

    def weakest_row(self) -> int:
        """The training row that the rows before it explain best."""
        if self._failed_at:
            return int(self._failed_at) - 1
        return int(np.argmin(self.factor.diagonal() / self.scale))
