"""Realistic faults: (file in the package, right text, wrong text), by the tests that own them."""

# ruff: noqa: E501

FAULTS = {
    "symbolic": [
        ("symbolic/gaussian.py", "pull[i] * shift[i] / 2", "pull[i] * shift[i]"),
        ("symbolic/gaussian.py", "weight * powers[j], _moved", "weight, _moved"),
        ("symbolic/gaussian.py", "(var1, decay[1]), (var2, decay[0])", "(var1, decay[0]), (var2, decay[1])"),
        ("symbolic/gaussian.py", "place = -self.shift[i]", "place = self.shift[i]"),
        ("symbolic/gaussian.py", "self.level[1 - i] - self.link", "self.level[1 - i] + self.link"),
        ("symbolic/atoms.py", "1 / (2 * size**2)", "1 / size**2"),
        ("symbolic/atoms.py", "Gate(side, -side * point)", "Gate(side, side * point)"),
        ("symbolic/atoms.py", "phase -= sympy.pi / 2", "phase += sympy.pi / 2"),
        ("symbolic/edges.py", "index(zero))) / 2", "index(zero)))"),
        ("model/expectation.py", '"var2": (0, 2, 2)', '"var2": (0, 2, 1)'),
    ],
    "codegen": [
        ("codegen/coordinates.py", "(self.gap * (lift(2) - self.gap))", "(lift(1) - self.rho * self.rho)"),
        ("codegen/coordinates.py", "(rows[0].sd * rows[1].sd).named(\"scale\", ", "call(\"sqrt\", rows[0].var * rows[1].var).named(\"scale\", "),
        ("codegen/helpers.py", "return remainder + first_low * second_high + first_low * second_low", "return remainder + first_low * second_high"),
        ("codegen/stable.py", 'call("expm1", -call("abs", step))', '(call("exp", -call("abs", step)) - 1)'),
        ("codegen/angles.py", "by_side(shape, -shape)", "by_side(-shape, shape)"),
        ("codegen/fits.py", "_INVERSE_TOLERANCE = 2**55", "_INVERSE_TOLERANCE = 2**45"),
        ("codegen/preludes/numpy.py.in", "area <= 2e-6 * whole", "area <= 0.0"),
        ("symbolic/edges.py", "ClosedForm(kept(self.inside), ", "ClosedForm(0 * self.inside, "),
    ],
    "limit/test_gram.py": [
        ("codegen/builtin/relu.py", "0.01500527193595273", "0.01500527193695273"),
        ("codegen/preludes/numba.py.in", "small > 0.41421356237309503", "small > 0.61421356237309503"),
        ("codegen/helpers.py", "2.0 * bias1 * bias2", "bias1 * bias2"),
        ("codegen/loop.py", "nngp + weight_var * slope", "nngp + slope"),
        ("limit/stages.py", "tangent = after + layer", "tangent = signal + layer"),
        ("limit/angles.py", "_NEAR = 1e-4", "_NEAR = 1e-15"),
        ("limit/gram.py", "rows.start, height + columns.start", "rows.start, columns.start"),
        ("limit/near.py", "cubed / 6", "cubed / 3"),
    ],
    "series": [
        ("series/gram.py", "(tails > 1e-17)", "(tails > 1e-9)"),
        ("series/horner.py", "(q[j] if parity else 1.0)", "(p[j] if parity else 1.0)"),
    ],
    "finite": [
        ("finite/layer.py", "self.weight_covariance() + biases)", "self.weight_covariance())"),
        ("finite/layer.py", "self.layer.weight_var / fan_in", "self.layer.weight_var / width"),
        ("finite/layer.py", "rng, (networks, 1, width)", "rng, (networks, points, width)"),
        ("finite/factor.py", "vectors * np.sqrt(values)", "vectors.mT * np.sqrt(values)"),
        ("finite/sampler.py", "spawn_key=(*stream, i)", "spawn_key=(*stream, 0)"),
    ],
    "model": [("model/laws.py", "values *= 1 / _ROOT2", "values *= 1")],
    "limit": [
        ("symbolic/moments.py", "powers = ((2, 0), (0, 2), (1, 1))", "powers = ((0, 2), (2, 0), (1, 1))"),
        ("limit/moments.py", "gain**2 * (new / width + old)", "gain**2 * new / width + gain * old"),
        ("limit/moments.py", "cube - power * mean", "cube - power.T * mean"),
        ("limit/moments.py", "shift = gain * carried[0]", "shift = 2 * gain * carried[0]"),
        ("limit/fluctuations/tensor.py", "step.jacobians @ before @ step.jacobians.mT", "step.jacobians.mT @ before @ step.jacobians"),
        ("limit/fluctuations/transport.py", "(n_out - 1) / 192", "(n_out - 1) / 96"),
    ],
}  # fmt: skip
