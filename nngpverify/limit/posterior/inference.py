"""The one entry to all posteriors."""

from concurrent.futures import Executor
from numbers import Real
from typing import Any

from nngpverify.limit.posterior.components import Draws, Likelihood
from nngpverify.limit.posterior.mixture import MixturePosterior
from nngpverify.limit.posterior.problem import Problem
from nngpverify.limit.posterior.process import ProcessPosterior
from nngpverify.limit.posterior.refusal import LOOSEST
from nngpverify.model.errors import InputError, quoted
from nngpverify.model.limits import whole_number


def posterior(
    net: Any,
    x_train: Any,
    y_train: Any,
    x_test: Any,
    *,
    noise_var: float,
    rtol: float | None = None,
    width: Any = None,
    likelihood: Likelihood | None = None,
    draws: int = 10_000,
    seed: int = 0,
    executor: Executor | None = None,
) -> ProcessPosterior | MixturePosterior:
    """The law of the network's output on `x_test`, given y = output + N(0, noise_var).

    By default it is that of the Gaussian process limit. Rounding then moves the mean by less than
    `rtol` of the largest target, and the variance by less than `rtol` of the prior's, or else an
    error names the noise that is needed. `rtol` defaults to 1e-6; for a kernel that is integrated
    numerically, to 1,000 times that kernel's error, and at most 0.1.

    With `width`, it is the finite network's, from `draws` weighted networks. A bounded
    `likelihood(f, y)` weighs f = output + noise on the training set.

    >>> import nngpverify as nv
    >>> net = nv.MLP(depth=1, activation="relu", weight_var=2.0)
    >>> p = posterior(net, [[1.0]], [1.0], [[1.0]], noise_var=2.0)
    >>> p.mean.round(12).tolist(), p.variance.round(12).tolist()
    ([0.5], [1.0])
    """
    problem = Problem.of(net, x_train, y_train, x_test, noise_var)
    draws, seed = whole_number("draws", draws), whole_number("seed", seed, least=0)
    if rtol is not None and not (isinstance(rtol, Real) and 1e-10 <= rtol <= LOOSEST):
        raise InputError(f"rtol must lie between 1e-10 and {LOOSEST}; got {quoted(rtol)}.")
    if likelihood is not None and not callable(likelihood):
        raise InputError(f"likelihood must be a function of (f, y); got {quoted(likelihood)}.")
    if width is not None:
        problem.require_gaussian_layers()
    problem.require_gaussian_limit()
    if width is None and likelihood is None:
        return ProcessPosterior(problem, rtol)
    return MixturePosterior(Draws(problem, width, draws, (seed,), likelihood, executor))
