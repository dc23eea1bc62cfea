"""Collective observables (Lemma 2.4): (1/n) sum_i f(z_i) has a limit, and its variance vanishes."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from nngpverify.finite.factor import covariance_factor
from nngpverify.limit.first_layer.cubature import Cubature
from nngpverify.limit.first_layer.products import error
from nngpverify.limit.matrix import gram_matrix
from nngpverify.model.activation import Activation, as_activation
from nngpverify.model.arrays import Array
from nngpverify.model.errors import InputError, quoted
from nngpverify.model.layers import Dense, Network
from nngpverify.report.data import Curve, Plot, Section
from nngpverify.verification.hanin.extrapolation import Approach, level, together
from nngpverify.verification.hanin.study import Study

MOST_INPUTS = 64
_LISTED = 8

Observable = Callable[[Array], Any]


def observables_section(study: Study, observable: Any, layer: int) -> Section:
    """A formula acts on each input's pre-activation; a function sees all of a neuron's."""
    if observable is None:
        observable = study.net.activations[layer - 1].power(2)
    f = observable
    if isinstance(f, Activation) or hasattr(f, "free_symbols") or not callable(f):
        f = as_activation(f).require_values()
        name, rows = f.name, study.rows
    elif len(study.x) > MOST_INPUTS:
        raise InputError(f"An observable takes up to {MOST_INPUTS} inputs; x has {len(study.x):,}.")
    else:
        name, rows = getattr(f, "__name__", "f"), list(range(len(study.x)))
    x, widths = study.x[rows], study.widths
    centre, unit, uncertainty = _limit(f, study.net.layers[:layer], x)
    draws = study.run(Network(study.simulated.layers[:layer]), x, partial(_average, f))
    draws = draws.map(lambda values: (values - centre) / unit)
    means = Approach(draws, np.zeros_like(centre), uncertainty / unit)
    variances = Approach(draws.map(lambda v: (v - v.mean(axis=0)) ** 2), np.zeros_like(centre))

    verdict, grounds = together(means, variances)
    summary = (
        f"The mean of {name} over the neurons of layer {layer} should settle at its limit, with "
        f"vanishing variance; in units of the spread of single neurons, {grounds}."
    )
    names = [f"component {i}" for i in range(min(len(centre), _LISTED))]
    i = means.worst
    drawn = "simulated, with 95% intervals"
    curves = [means.curve(drawn, i, unit[i], centre[i]), level("limit", widths, centre[i])]
    spread = variances.curve(drawn, i, unit[i] ** 2)
    slope = Curve("1/n", widths, [spread.y[-1] * widths[-1] / n for n in widths], style="dashed")
    subject = f"the observable {name}" + (f", component {i}" if len(centre) > 1 else "")
    blocks = (
        means.table(
            f"The observable's mean, on rows {', '.join(map(str, rows))}.", names, unit, centre
        ),
        Plot(f"Mean of {subject}", "width n", "mean", curves, log_x=True),
        Plot(f"Variance of {subject}", "width n", "variance", [spread, slope], True, True),
    )
    data = {"limit": centre.tolist(), "limit_error": uncertainty.tolist(), "layer": layer}
    return Section("Collective observables", summary, verdict, "statistical", blocks, data)


def _limit(f: Observable, layers: tuple[Dense, ...], x: Array) -> tuple[Array, Array, Array]:
    """E f(z) for the last layer's limit law, the standard deviation of f(z), and E f's error."""
    source = layers[0]
    if len(layers) > 1 or source.is_gaussian:  # N(0, K) is a first layer on the rows of K's root
        x = covariance_factor(gram_matrix(layers, x)[None])[0]
        source = Dense(None, float(x.shape[1]), 0.0)
    rule = Cubature(source, x.shape[1])
    found = []
    for copy in range(rule.copies):
        sums = np.zeros(())
        for points, weights in rule.nodes(copy):
            values = _values(f, rule.preactivations(x, points).T)
            with np.errstate(over="ignore"):
                sums = sums + weights @ np.stack([values, values * values])
        found.append(sums)
    if not np.isfinite(found).all():
        raise InputError("The observable's variance overflows. It must be polynomially bounded.")
    mean, square = np.mean(found, axis=0)
    size = np.where(square > 0, np.sqrt(square), 1.0)
    unit = np.sqrt(np.maximum(square - mean**2, (1e-4 * size) ** 2))
    return mean, unit, error(np.array(found)[:, 0], size)


def _average(f: Observable, z: Array) -> Array:
    networks, inputs, width = z.shape
    values = _values(f, z.mT.reshape(-1, inputs))
    means: Array = values.reshape(networks, width, -1).mean(axis=1)
    return means


def _values(f: Observable, z: Array) -> Array:
    usage = (
        "It gets z as (neurons, inputs), and returns finite numbers with one row for each neuron."
    )
    try:
        values = np.asarray(f(z.copy()), dtype=np.float64)
    except Exception as problem:
        raise InputError(f"The observable raised {quoted(problem, 120)}. {usage}") from problem
    if values.shape[:1] != z.shape[:1] or not values.size:
        raise InputError(f"The observable maps shape {z.shape} to {values.shape}. {usage}")
    if not np.isfinite(values).all():
        raise InputError(f"The observable gave {values[~np.isfinite(values)][0]}. {usage}")
    return values.reshape(len(z), -1)
