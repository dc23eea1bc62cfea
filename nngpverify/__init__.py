"""Derive, check and simulate the Gaussian process limit of wide neural networks.

Names load on first use, so that a small Gram matrix imports neither SymPy nor Numba.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from nngpverify.model.version import __version__ as __version__

_HOMES = {
    "AccuracyError": "model.errors",
    "Activation": "model.activation",
    "Estimate": "model.estimate",
    "InputError": "model.errors",
    "Report": "report.report",
    "Kernel": "kernel.kernel",
    "MLP": "network.mlp",
    "Sequential": "network.sequential",
    "convergence": "verification.convergence.study",
    "degeneracy": "limit.degeneracy",
    "fluctuations": "limit.fluctuations.network",
    "required_width": "limit.fluctuations.width",
    "check": "verification.claims.check",
    "criticality": "limit.criticality",
    "delta_method": "kernel.delta",
    "derive": "kernel.kernel",
    "cov": "model.symbols",
    "enclose": "highprec.reference",
    "from_torch": "network.pytorch.model",
    "posterior": "limit.posterior.inference",
    "posterior_convergence": "verification.posterior",
    "reference": "highprec.reference",
    "simulate": "finite.simulation",
    "universality": "verification.hanin.universality",
    "var1": "model.symbols",
    "var2": "model.symbols",
    "verify": "verification.verify",
    "x": "model.symbols",
}
__all__ = [*_HOMES, "layers"]

if TYPE_CHECKING:
    from nngpverify import layers as layers
    from nngpverify.finite.simulation import simulate as simulate
    from nngpverify.highprec.reference import enclose as enclose
    from nngpverify.highprec.reference import reference as reference
    from nngpverify.kernel.delta import delta_method as delta_method
    from nngpverify.kernel.kernel import Kernel as Kernel
    from nngpverify.kernel.kernel import derive as derive
    from nngpverify.limit.criticality import criticality as criticality
    from nngpverify.limit.degeneracy import degeneracy as degeneracy
    from nngpverify.limit.fluctuations.network import fluctuations as fluctuations
    from nngpverify.limit.fluctuations.width import required_width as required_width
    from nngpverify.limit.posterior.inference import posterior as posterior
    from nngpverify.model.activation import Activation as Activation
    from nngpverify.model.errors import AccuracyError as AccuracyError
    from nngpverify.model.errors import InputError as InputError
    from nngpverify.model.estimate import Estimate as Estimate
    from nngpverify.model.symbols import cov as cov
    from nngpverify.model.symbols import var1 as var1
    from nngpverify.model.symbols import var2 as var2
    from nngpverify.model.symbols import x as x
    from nngpverify.network.mlp import MLP as MLP
    from nngpverify.network.pytorch.model import from_torch as from_torch
    from nngpverify.network.sequential import Sequential as Sequential
    from nngpverify.report.report import Report as Report
    from nngpverify.verification.claims.check import check as check
    from nngpverify.verification.convergence.study import convergence as convergence
    from nngpverify.verification.hanin.universality import universality as universality
    from nngpverify.verification.posterior import posterior_convergence as posterior_convergence
    from nngpverify.verification.verify import verify as verify


def __getattr__(name: str) -> Any:
    if name == "layers":
        return import_module("nngpverify.layers")
    if name not in _HOMES:
        raise AttributeError(f"module 'nngpverify' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"nngpverify.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted(__all__)
