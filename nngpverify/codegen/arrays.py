"""Source for the delta method's arrays: a function for each expectation, then their sums."""

from collections.abc import Sequence

from nngpverify.codegen.evaluators import argument_names
from nngpverify.codegen.functions import emit
from nngpverify.codegen.source import describe, require_target, standalone
from nngpverify.model.activation import Activation
from nngpverify.symbolic.derivation import derive
from nngpverify.symbolic.moments import Entry

_MEANINGS = {
    "M": "M = E[h]",
    "DM": "DM[i, j], the derivative of entry i of M = E[h] in argument j",
    "D^2 M": "D^2 M[i, j, k], the derivative of entry i of M = E[h] in arguments j and k",
    "V": "V = Cov[h]",
}
_STACKED = {
    "numpy": "stacked = np.stack(np.broadcast_arrays(*entries, cov)[:-1], axis=-1)",
    "jax": "stacked = jnp.stack(jnp.broadcast_arrays(*entries), axis=-1)",
    "torch": "stacked = torch.stack(torch.broadcast_tensors(*entries), dim=-1)",
}


def array_source(
    activation: Activation, name: str, entries: Sequence[Entry], shape: tuple[int, ...], target: str
) -> str:
    require_target(target)
    symbols = activation.symbols
    arguments = argument_names(symbols)
    parts = list(dict.fromkeys(p for entry in entries for _, term in entry.terms for p in term))
    expectations = list(dict.fromkeys(part.expectation for part in parts))
    functions, notes = [], []
    for number, expectation in enumerate(expectations):
        emitted = emit(expectation, symbols, target, f"moment{number}")
        functions += emitted.functions
        formula = derive(expectation).expr
        notes.append("\n".join([f"moment{number} = {formula or 'an integral'}", *emitted.notes]))

    calls: list[str] = []
    for part in parts:
        passed = [*(arguments[index] for index in part.arguments), *arguments[3:]]
        passed += ["digits=working"] * (target == "mpmath")
        function = f"moment{expectations.index(part.expectation)}" + "_" * (target == "c")
        calls.append(f"m{len(calls)} = {function}({', '.join(passed)})")

    def written(entry: Entry) -> str:
        terms = (
            ("- " if sign < 0 else "+ ") + " * ".join(f"m{parts.index(part)}" for part in term)
            for sign, term in entry.terms
        )
        return " ".join(terms).removeprefix("+ ") or "zero"

    functions.append(_assembly(target, arguments, calls, list(map(written, entries)), shape))
    summary = (
        f"{_MEANINGS[name]}, for h = (s(u)^2, s(v)^2, s(u) s(v)), centred Gaussian (u, v) and "
        f"{describe(activation)}. The result has shape {shape}"
        + (", row by row in out." if target == "c" else ", after that of the arguments.")
    )
    return standalone(target, functions, [summary, *notes], symbols)


def _assembly(
    target: str, arguments: list[str], calls: list[str], entries: list[str], shape: tuple[int, ...]
) -> str:
    if target == "c":
        listed = ", ".join(f"double {argument}" for argument in arguments)
        lines = [f"double {call};" for call in calls]
        lines += [f"out[{i}] = {entry.replace('zero', '0.0')};" for i, entry in enumerate(entries)]
        return "\n    ".join([f"void kernel({listed}, double *out) {{", *lines]) + "\n}\n"
    listed = ", ".join(arguments)
    zero = {
        "numpy": "np.zeros_like(m0)",
        "jax": "jnp.zeros_like(m0)",
        "torch": "torch.zeros_like(m0)",
    }
    lines = [*calls, *[f"zero = {zero.get(target, 'mpmath.mpf(0)')}"] * ("zero" in entries)]
    listing = ["entries = [", *(f"    {entry}," for entry in entries), "]"]
    if target != "mpmath":
        lines += [
            *listing,
            _STACKED[target],
            f"return stacked.reshape(stacked.shape[:-1] + {shape})",
        ]
        return "\n    ".join([f"def kernel({listed}):", *lines]) + "\n"
    lines = [
        "working = 2 * (digits or mpmath.mp.dps) + 20",
        *lines,
        "with mpmath.workdps(working):",
    ]
    lines += [f"    {line}" for line in listing]
    lines += ["entries = [entries[i : i + 3] for i in range(0, len(entries), 3)]"] * (
        len(shape) - 1
    )
    return "\n    ".join([f"def kernel({listed}, digits=None):", *lines, "return entries"]) + "\n"
