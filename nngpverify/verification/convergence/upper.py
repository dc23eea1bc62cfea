"""Upper bounds on W_p between the Gaussian mixture over draws of S and N(0, K).

Coupling sqrt(S) g with sqrt(K) g gives one of rate 1/sqrt(n). For p <= 2, there is one of rate
1/n. Transport the coordinates along K's eigenvectors one after another, largest first, and apply
Talagrand's inequality to each. With KL_k the entropy of the first k relative to their limit,

    W_2^2 <= 2 sum_k (lambda_k - lambda_(k+1)) KL_k <= 2 lambda_1 KL
"""

import math

import numpy as np

from nngpverify.limit.fluctuations.sobol import Sobol
from nngpverify.model.arrays import Array
from nngpverify.model.estimate import Estimate
from nngpverify.verification.convergence.weighting import Weighting

MOST_AXES = 12
_MOST_COORDINATES = 48
SCOPE = (
    f"The bound of order 1/n needs Gaussian output weights, p <= 2, a rank of at most {MOST_AXES} "
    f"({_MOST_COORDINATES} over all outputs), and layers wide enough to keep S near K."
)
_NULL = 1e-11  # a smaller share of the largest eigenvalue is left to an independent coupling
_SINGULAR = 0.01  # KL may be infinite unless S is kept above this multiple of K
_MOST_ENTROPY = 0.5  # beyond it, points drawn around the limit miss too much of the mixture
_REPLICATES, _POINTS = 8, 256
_LOG_VARIANCES = np.array([-0.3, 0.1, 0.4, 0.7, 0.9, 1.2, 1.6, 2.2])


def upper_bound(
    kernel: Array, drawn: Array, draws: Weighting, p: float, n_out: int, sobol: Sobol
) -> tuple[Estimate, str]:
    """The better of the two bounds, and its name."""
    costs = n_out * np.square(_root(drawn) - _root(kernel)).sum(axis=(1, 2))
    order, top = max(p, 2), float(costs.max()) or 1.0
    # E |A g|^p <= |A|_F^p E |g_1|^p, for p >= 2.
    moment = 2 ** (order / 2) * math.gamma((order + 1) / 2) / math.sqrt(math.pi)
    powers = moment * (costs / top) ** (order / 2)
    coupling = _rooted(draws.weights @ powers, float(draws.error(powers)), order, top**0.5)
    entropy = _talagrand(kernel, drawn, costs, draws, n_out, sobol) if p <= 2 else None
    if entropy is None or not entropy.value < coupling.value:
        return coupling, "coupling"
    return entropy, "Talagrand"


def _talagrand(
    kernel: Array, drawn: Array, costs: Array, draws: Weighting, n_out: int, sobol: Sobol
) -> Estimate | None:
    """The draws with a nearly singular S pay the coupling's cost instead."""
    values, vectors = (part[..., ::-1] for part in np.linalg.eigh(kernel))
    axes = int((values > _NULL * values[0]).sum())
    if not 0 < axes <= min(MOST_AXES, _MOST_COORDINATES // n_out):
        return None
    whitening, rest = vectors[:, :axes] / np.sqrt(values[:axes]), vectors[:, axes:]
    standard = whitening.T @ drawn @ whitening
    regular = np.linalg.eigvalsh(standard)[:, 0] > _SINGULAR
    if not regular.any():
        return None
    left_over = np.abs(np.einsum("ai,nab,bi->n", rest, drawn + kernel, rest))
    influence = np.where(regular, n_out * left_over, costs)
    totals = np.full(_REPLICATES, draws.weights @ influence)
    inverses = np.linalg.inv(np.linalg.cholesky(standard[regular]))
    steps = -2 * np.diff(values[:axes], append=0.0)
    for k, step in enumerate(steps, start=1):
        entropies, slopes = _entropy(inverses[:, :k, :k], draws.weights[regular], n_out, sobol)
        if not entropies.mean() < _MOST_ENTROPY:
            return None
        totals += step * entropies
        influence[regular] += step * slopes
    error = math.hypot(draws.error(influence), totals.std(ddof=1) / _REPLICATES**0.5)
    return _rooted(totals.mean(), error, 2, 1.0)


def _entropy(inverses: Array, weights: Array, n_out: int, sobol: Sobol) -> tuple[Array, Array]:
    """Replicates of the mixture's mass times its KL from N(0, I), and the slope in each weight.

    `inverses` are those of the components' Cholesky factors. With r the ratio of densities,
    KL = E[r log r - r + 1] under N(0, I): an integrand of the order of the answer.
    """
    size, mass = inverses.shape[-1], weights.sum()
    forms = (np.eye(size) - inverses.mT @ inverses).reshape(len(inverses), -1) / 2
    logs = n_out * np.log(inverses.diagonal(0, 1, 2)).sum(axis=1, keepdims=True)
    entropies, slopes = np.empty(_REPLICATES), np.zeros(len(weights))
    for replicate in range(_REPLICATES):
        y, shares = _points(size * n_out, sobol, replicate)
        y = y.reshape(-1, size, n_out)
        ratios = forms @ (y @ y.mT).reshape(len(y), -1).T
        ratios += logs
        np.exp(ratios, out=ratios)
        r = np.maximum(weights @ ratios / mass, 1e-300)
        entropies[replicate] = mass * shares @ (r * np.log(r) - r + 1)
        slopes += (ratios @ (shares * np.log(r)) + shares @ (1 - r)) / _REPLICATES
    return entropies, slopes


def _points(dimension: int, sobol: Sobol, replicate: int) -> tuple[Array, Array]:
    """Points and weights for N(0, I), from normals of several widths: the integrand is wide."""
    from scipy.special import logsumexp, ndtri

    logs = _LOG_VARIANCES * min(1, 2 / dimension**0.5)
    (cube,) = sobol.uniform(dimension, _POINTS, replicate)
    y = ndtri(cube) * np.repeat(np.exp(logs / 2), _POINTS // len(logs))[:, None]
    ratios = (np.square(y).sum(axis=1)[:, None] * -np.expm1(-logs) - dimension * logs) / 2
    return y, np.exp(-logsumexp(ratios, axis=1)) * len(logs) / _POINTS


def _root(matrices: Array) -> Array:
    values, vectors = np.linalg.eigh(matrices)
    return np.asarray(vectors * np.sqrt(np.maximum(values, 0))[..., None, :] @ vectors.mT)


def _rooted(power: float, error: float, order: float, unit: float) -> Estimate:
    value = unit * float(power) ** (1 / order)
    return Estimate(value, value * error / order / float(power or 1.0), "standard error")
