"""Trevisan's M_h, V_h and DM_h at a covariance K of any size (2.57, 2.58 and Lemma 3.2).

    M_h(K) = E[h(Z) h(Z)^T]        V_h(K) = Cov[h(Z) h(Z)^T]        Z ~ N(0, K)

A map knows one layer, and nothing of the recursion over layers.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from nngpverify.limit.derivatives import partials, second_order
from nngpverify.limit.first_layer.cubature import Cubature
from nngpverify.limit.fluctuations.pairs import pack, pairs, places, unpack
from nngpverify.limit.fluctuations.products import Products, exact_products
from nngpverify.limit.fluctuations.roots import root_derivative, symmetric
from nngpverify.limit.fluctuations.sobol import REPLICATES, Sobol, mean_and_error
from nngpverify.limit.moments import entry_values, first_kernel
from nngpverify.model.activation import Activation
from nngpverify.model.arrays import Array
from nngpverify.model.errors import InputError
from nngpverify.model.expectation import kernel_of
from nngpverify.model.layers import Dense
from nngpverify.runtime.memory import require_memory
from nngpverify.runtime.threads import run_tasks

MAX_TENSOR_INPUTS = 64
_WIDENING = 2


class MomentMap(ABC):
    """Each `*_error` is a standard error from randomised QMC, and 0 where nothing is sampled.

    The properties in the plural hold one replicate along axis 0, with symmetric matrices packed.
    """

    replicates = REPLICATES

    def __init__(self, kernel: Array, sobol: Sobol) -> None:
        self.kernel, self.sobol = kernel, sobol

    @property
    @abstractmethod
    def means(self) -> Array: ...

    @property
    @abstractmethod
    def jacobians(self) -> Array:
        """[replicate, entry of M, entry of K]."""

    @abstractmethod
    def second_orders(self, covariance: Array) -> Array:
        """D^2 M : C / 2, for an (m, m, m, m) covariance C of the entries of K."""

    @abstractmethod
    def samples(self, replicate: int) -> Iterable[tuple[Array, Array]]:
        """Blocks of h(Z), one point in each row, with their weights."""

    @cached_property
    def covariances(self) -> Array:
        centre = self._centre()

        def moment(h: Array, weights: Array) -> Array:
            scaled = (outer(h) - centre) * np.sqrt(weights)[:, None]
            return scaled.T @ scaled

        return self._integrated(moment)

    @cached_property
    def third_moments(self) -> Array:
        """E[h_a h_b h_c], as [replicate, (a, b), c]."""
        return self._integrated(lambda h, weights: outer(h).T @ (h * weights[:, None]))

    @property
    def mean(self) -> Array:
        """M_h, as (k, k)."""
        return unpack(mean_and_error(self.means)[0], 0)

    @property
    def mean_error(self) -> Array:
        return unpack(mean_and_error(self.means)[1], 0)

    @property
    def covariance(self) -> Array:
        """V_h, as (k, k, k, k)."""
        return unpack(mean_and_error(self.covariances)[0], 0, 1)

    @property
    def covariance_error(self) -> Array:
        return unpack(mean_and_error(self.covariances)[1], 0, 1)

    @property
    def jacobian(self) -> Array:
        """DM_h, as (k, k, m, m): contract its last two axes with a symmetric H."""
        return self._spread(mean_and_error(self.jacobians)[0])

    @property
    def jacobian_error(self) -> Array:
        return self._spread(mean_and_error(self.jacobians)[1])

    def derivative(self, direction: Any) -> Array:
        """DM_h[H], for a symmetric H."""
        packed = pack(symmetric(direction, "H", len(self.kernel)))
        return unpack(mean_and_error(self.jacobians @ packed)[0], 0)

    def root_derivative(self, direction: Any) -> Array:
        """The derivative of sqrt(K) along a symmetric H."""
        return root_derivative(self.kernel, symmetric(direction, "H", len(self.kernel)))

    def _spread(self, jacobian: Array) -> Array:
        """An entry off the diagonal of H stands in two places."""
        return unpack(jacobian, 0, 1) * (1 + np.eye(len(self.kernel))) / 2

    def _centre(self) -> Array:
        centre: Array = self.means.mean(axis=0)
        require_tensor(len(unpack(centre, 0)))
        return centre

    def _sampled_means(self) -> Array:
        return self._integrated(lambda h, weights: pack((h * weights[:, None]).T @ h))

    def _integrated(self, moment: Callable[..., Array], blocks: Any = None) -> Array:
        """For each replicate, the sum of `moment` over its blocks: by default, `samples`."""

        def replicate(number: int) -> Any:
            with np.errstate(over="ignore", invalid="ignore"):
                return sum(moment(*block) for block in (blocks or self.samples)(number))

        return _finite(np.array(list(run_tasks(replicate, range(self.replicates)))))

    @cached_property
    def _axes(self) -> tuple[Array, Array]:
        """K's eigenvalues and eigenvectors, largest first: Sobol's first axes are its best."""
        values, vectors = np.linalg.eigh(self.kernel)
        rounding = len(values) * np.finfo(float).eps * values[-1]
        return np.where(values > rounding, values, 0.0)[::-1], vectors[:, ::-1]

    def _normals(self, replicate: int) -> Iterator[tuple[Array, Array, Array]]:
        """Standard coordinates y, Z and weights, with wider tails along the long axes of K."""
        values, vectors = self._axes
        variances = 1 + _WIDENING * values / (values.sum() or 1.0)
        for y, weights in self.sobol.normal(variances, self.sobol.each(len(values)), replicate):
            yield y, y @ (vectors * np.sqrt(values)).T, weights


class ElementwiseMap(MomentMap):
    """h(z) = (s(z_1), ..., s(z_m)). M and its derivatives are exact, by Price's theorem."""

    def __init__(self, s: Activation, kernel: Array, sobol: Sobol) -> None:
        super().__init__(kernel, sobol)
        self.s = s

    @cached_property
    def means(self) -> Array:
        return pack(entry_values(kernel_of(self.s), self.kernel))[None]

    @cached_property
    def jacobians(self) -> Array:
        size = require_tensor(len(self.kernel))
        (a, b), place = pairs(size), places(size)
        t_1, t_c = self._partials[:2]
        jacobian = np.diag(t_c[a, b])
        jacobian[place[a, b], place[a, a]] += t_1[a, b]
        jacobian[place[a, b], place[b, b]] += t_1[b, a]
        return jacobian[None]

    def second_orders(self, covariance: Array) -> Array:
        entries = (np.einsum(f"{kind}->ab", covariance) for kind in ("abab", "aaab", "aabb"))
        return pack(second_order(self._partials, *entries))[None]

    def samples(self, replicate: int) -> Iterable[tuple[Array, Array]]:
        return ((self.s(z), weights) for _, z, weights in self._normals(replicate))

    @cached_property
    def covariances(self) -> Array:
        if (products := self._products) is None:
            return super().covariances
        centre, (a, b) = self._centre(), pairs(len(self.kernel))
        with np.errstate(over="ignore", invalid="ignore"):
            fourth = products([a[:, None], b[:, None], a, b])
            return _finite(fourth - np.outer(centre, centre))[None]

    @cached_property
    def third_moments(self) -> Array:
        if (products := self._products) is None:
            return super().third_moments
        a, b = pairs(len(self.kernel))
        return np.array([products([a[:, None], b[:, None], np.arange(len(self.kernel))])])

    @cached_property
    def _products(self) -> Products | None:
        return exact_products(self.s, self.kernel)

    @cached_property
    def _partials(self) -> list[Array]:
        return partials(self.s, self.kernel)


class FirstLayerMap(ElementwiseMap):
    """As `ElementwiseMap`, but under the true law of a non-Gaussian z^1. No K is differentiated."""

    def __init__(self, s: Activation, layer: Dense, x: Array) -> None:
        super().__init__(s, first_kernel(layer, x), Sobol())
        self.x, self.rule = x, Cubature(layer, x.shape[1])
        self.replicates = 1 if self.rule.copies == 1 else REPLICATES

    @cached_property
    def means(self) -> Array:
        return self._sampled_means()

    def samples(self, replicate: int) -> Iterable[tuple[Array, Array]]:
        for points, weights in self.rule.nodes(replicate):
            yield self.s(self.rule.preactivations(self.x, points, self.s).T), weights

    @cached_property
    def _products(self) -> Products | None:
        return None


def outer(h: Array) -> Array:
    """h h^T for each row, packed."""
    a, b = pairs(h.shape[1])
    products: Array = h[:, a] * h[:, b]
    return products


def rotated(tensor: Array, basis: Array) -> Array:
    """Every axis contracted with the rows of `basis`."""
    for _ in range(tensor.ndim):
        tensor = np.tensordot(tensor, basis, (0, 0))
    return tensor


def require_tensor(size: int) -> int:
    if size > MAX_TENSOR_INPUTS:
        raise InputError(
            f"The full tensor is limited to {MAX_TENSOR_INPUTS} inputs; got {size:,}. "
            "`variance` and `mean_shift` work for thousands."
        )
    require_memory((REPLICATES, size**4), "The full tensor", "Use fewer inputs.")
    return size


def _finite(values: Array) -> Array:
    if not np.isfinite(values).all():
        raise InputError("The moments of h overflow float64. Scale the inputs down.")
    return values
