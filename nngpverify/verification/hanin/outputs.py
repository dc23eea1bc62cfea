"""The law of the output: Gaussian whatever the later weights, unless its biases are not.

Laws are compared through their characteristic functions, which are bounded: heavy tails at small
widths cannot spoil their standard errors.
"""

from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np

from nngpverify.limit.matrix import gram_estimate
from nngpverify.model.arrays import Array
from nngpverify.model.estimate import Estimate
from nngpverify.model.laws import GAUSSIAN, LAWS
from nngpverify.model.layers import Network
from nngpverify.report.data import Block, Curve, Plot, Section, Table
from nngpverify.verification.hanin.extrapolation import Approach, estimate, together
from nngpverify.verification.hanin.study import Draws, Study, with_later_layers

_FREQUENCIES = (1.0, 2.0)  # in units of 1 / standard deviation
_SINGLE_PRECISION = 1e-6  # all the error that a constant output has
_FLAT = 1e-4  # a combination of standardised outputs with less variance is left out


def later_layers_section(study: Study) -> Section:
    """Theorem 1.2, for the network's own later weights and for others in their place."""
    limit = gram_estimate(study.net.layers, study.x[study.rows])
    own = dict.fromkeys(layer.weights for layer in study.simulated.layers[1:])
    other = LAWS["rademacher"] if all(law.is_gaussian for law in own) else GAUSSIAN
    nets = {
        " and ".join(map(str, own)): study.simulated,
        str(other): with_later_layers(study.simulated, weights=other),
    }
    t = _probes(limit.value)
    found = {name: _towards(study.outputs(net), t, limit) for name, net in nets.items()}
    verdict, grounds = together(*found.values())
    summary = (
        f"With {' or with '.join(found)} weights after the first layer, the output's "
        f"characteristic function should tend to that of N(0, nngp(x)); {grounds}."
    )
    labelled = {f"{name} weights after layer 1": one for name, one in found.items()}
    blocks = _gaps(f"Distance of the output from N(0, K), on {len(t)} projections", labelled)
    return Section("Universality in later layers", summary, verdict, "statistical", blocks)


def biases_section(study: Study) -> Section:
    """Section 1.4: with output biases of +-c, the limit is N(0, K) + b, which is not Gaussian."""
    x = study.x[study.rows]
    *hidden, last = study.net.layers
    unbiased = gram_estimate((*hidden, replace(last, bias_var=0.0)), x)
    bias_var = 4 * float(unbiased.value.diagonal().max()) or 1.0  # large enough for two peaks
    *hidden, last = with_later_layers(study.simulated, weights=GAUSSIAN).layers
    net = Network((*hidden, replace(last, bias_var=bias_var, biases=LAWS["rademacher"])))
    draws = study.outputs(net)

    whole = replace(unbiased, value=unbiased.value + bias_var)
    t = _probes(whole.value)
    found = {
        "N(0, K) + b": _towards(draws, t, unbiased, np.cos(bias_var**0.5 * t.sum(axis=1))),
        "the Gaussian of that covariance": _towards(draws, t, whole),
    }
    (verdict, grounds), (gaussian, against) = (one.judgement for one in found.values())
    if verdict == "verified" and gaussian != "refuted":
        verdict = "inconclusive"
    summary = (
        f"Give the output biases of +-{bias_var**0.5:.3g}. Its limit should be N(0, K) + b; "
        f"{grounds}. It should not be Gaussian; {against}."
    )
    row = int(unbiased.value.diagonal().argmax())
    blocks = [
        *_gaps("Distance of an output with Rademacher biases from two laws", found),
        _densities(draws.values[-1][:, row], bias_var, study.widths[-1]),
    ]
    return Section("Non-Gaussian biases", summary, verdict, "statistical", blocks)


def _probes(kernel: Array) -> Array:
    """Frequency vectors t as rows: along each output, and each pair's sum and difference."""
    sd = np.sqrt(kernel.diagonal())
    axes = np.diag(1 / np.where(sd > 0, sd, 1.0))
    pairs = [a + sign * b for a, b in combinations(axes, 2) for sign in (1, -1)]
    lines = np.array([*axes, *pairs])
    variances = np.vecdot(lines @ kernel, lines)
    kept = variances > _FLAT
    lines = np.concatenate([lines[kept] / np.sqrt(variances[kept, None]), axes[sd == 0]])
    return np.concatenate([frequency * lines for frequency in _FREQUENCIES])


def _towards(draws: Draws, t: Array, kernel: Estimate, factor: Array | float = 1.0) -> Approach:
    """E exp(i t.z) against factor * exp(-t K t / 2)."""
    real = factor * np.exp(-np.vecdot(t @ kernel.value, t) / 2)
    # The errors of K's entries move together, so they are not summed over the entries.
    sd = np.sqrt(kernel.value.diagonal())
    error = (kernel.error / np.maximum(np.outer(sd, sd), np.finfo(float).tiny)).max() / np.e
    error += _SINGLE_PRECISION
    return Approach(draws.map(partial(_characteristic, t)), np.append(real, 0 * real), error)


def _characteristic(t: Array, outputs: Array) -> Array:
    """Each network's means of cos(t.z) and sin(t.z). Single precision is ample, and vectorises."""
    phases = (t @ outputs).astype(np.float32)
    return np.hstack([wave(phases).mean(axis=-1, dtype=np.float64) for wave in (np.cos, np.sin)])


def _gaps(title: str, found: dict[str, Approach]) -> list[Block]:
    curves, columns = [], []
    for name, one in found.items():
        gaps, errors = np.abs(one.means - one.limit)[:, one.worst], one.errors[:, one.worst]
        curves.append(Curve(name, one.draws.widths, gaps.tolist(), (1.96 * errors).tolist()))
        columns.append(list(map(estimate, gaps, errors)))
    label = "largest gap in E exp(i t.z)"
    table = Table(
        f"{title}: the {label}.",
        ["width", *found],
        list(zip(one.draws.widths, *columns, strict=True)),
    )
    return [table, Plot(title, "width n", label, curves, log_x=True)]


def _densities(outputs: Array, bias_var: float, width: int) -> Plot:
    def normal(z: Array, variance: float) -> Array:
        return np.asarray(np.exp(-z * z / (2 * variance)) / np.sqrt(2 * np.pi * variance))

    counts, edges = np.histogram(outputs / bias_var**0.5, np.linspace(-3, 3, 49))
    z = (edges[1:] + edges[:-1]) / 2
    curves = [
        Curve(f"width {width}", list(z), list(counts / outputs.size / np.diff(edges))),
        Curve(
            "N(0, K) + b",
            list(z),
            list((normal(z - 1, 0.25) + normal(z + 1, 0.25)) / 2),
            style="line",
        ),
        Curve("Gaussian", list(z), list(normal(z, 1.25)), style="dashed"),
    ]
    return Plot("An output with Rademacher biases", "output / size of the bias", "density", curves)
