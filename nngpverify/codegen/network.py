"""Source for a whole network's Gram function."""

from itertools import groupby

from nngpverify.codegen.functions import emit
from nngpverify.codegen.source import describe, require_target, standalone
from nngpverify.model.errors import InputError
from nngpverify.model.expectation import kernel_of
from nngpverify.model.layers import Dense

_ARRAYS = '''def gram(x, x2=None):
    """The kernel between the rows of x and those of x2, or of x itself."""
    x = {convert}(x)
    other = x if x2 is None else {convert}(x2)
    if x.ndim != 2 or other.ndim != 2:
        raise ValueError("inputs must be 2-D, with one input in each row")
    scale = {weight_var!r} / x.shape[1]
    cov = {bias_var!r} + scale * (x @ other.T)
    if x2 is None:
        cov = (cov + cov.T) / 2
        var1 = var2 = cov.diagonal()
    else:
        var1 = {bias_var!r} + scale * (x * x).sum(1)
        var2 = {bias_var!r} + scale * (other * other).sum(1)
    for function, weight_var, bias_var, repeats in LAYERS:
        for _ in range(repeats):
            cov = bias_var + weight_var * function(var1[:, None], var2[None, :], cov)
            if x2 is None:
                var1 = var2 = cov.diagonal()
            else:
                var1 = bias_var + weight_var * function(var1, var1, var1)
                var2 = bias_var + weight_var * function(var2, var2, var2)
    return cov
'''
_MPMATH = '''def gram(x, x2=None):
    """The kernel between the rows of x and those of x2, at the precision of mpmath.mp."""

    def first_layer(a, b):
        dot = sum(exact(p) * exact(q) for p, q in zip(a, b, strict=True))
        return exact({bias_var!r}) + exact({weight_var!r}) * dot / len(a)

    def entry(a, b):
        var1, var2, cov = first_layer(a, a), first_layer(b, b), first_layer(a, b)
        for function, weight_var, bias_var, repeats in LAYERS:
            for _ in range(repeats):
                points = (var1, var1, var1), (var2, var2, var2), (var1, var2, cov)
                moments = (function(*p, digits=2 * mpmath.mp.dps) for p in points)
                var1, var2, cov = (
                    exact(bias_var) + exact(weight_var) * exact(m) for m in moments
                )
        return mpmath.mpf(cov.numerator) / cov.denominator

    return mpmath.matrix([[entry(a, b) for b in (x if x2 is None else x2)] for a in x])
'''
_C = """static const struct {{
    double (*function)(double, double, double);
    double weight_var, bias_var;
    int repeats;
}} layers[] = {{
{table}    {{NULL, 0.0, 0.0, 0}},
}};

static double first_layer(const double *a, const double *b, size_t features) {{
    double dot = 0.0;
    for (size_t k = 0; k < features; k++) dot += a[k] * b[k];
    return {bias_var!r} + {weight_var!r} * dot / (double)features;
}}

/* out[i * count2 + j] is the kernel between row i of x and row j of x2. */
void gram(const double *x, size_t count, const double *x2, size_t count2,
          size_t features, double *out) {{
    for (size_t i = 0; i < count; i++) {{
        for (size_t j = 0; j < count2; j++) {{
            const double *a = x + i * features, *b = x2 + j * features;
            double var1 = first_layer(a, a, features), var2 = first_layer(b, b, features);
            double cov = first_layer(a, b, features);
            for (size_t n = 0; layers[n].function; n++) {{
                double weight_var = layers[n].weight_var, bias_var = layers[n].bias_var;
                for (int k = 0; k < layers[n].repeats; k++) {{
                    cov = bias_var + weight_var * layers[n].function(var1, var2, cov);
                    var1 = bias_var + weight_var * layers[n].function(var1, var1, var1);
                    var2 = bias_var + weight_var * layers[n].function(var2, var2, var2);
                }}
            }}
            out[i * count2 + j] = cov;
        }}
    }}
}}
"""
_CONVERSIONS = {
    "numpy": "def as_inputs(x):\n    return np.asarray(x, dtype=np.float64)\n",
    "jax": "def as_inputs(x):\n    return as_arrays(x)[0]\n",
    "torch": "def as_inputs(x):\n    return as_arrays(x)[0]\n",
}


def network_source(layers: tuple[Dense, ...], target: str) -> str:
    require_target(target)
    first, *later = layers
    if later and not (first.is_gaussian and all(layer.biases.is_gaussian for layer in later[:-1])):
        raise InputError(
            "Generated code covers Gaussian first layers and Gaussian hidden biases only: other "
            "laws change the limit. Use net.nngp for them."
        )
    activations = list(dict.fromkeys(layer.activation for layer in later if layer.activation))
    names = ["kernel"] if len(activations) == 1 else [f"kernel{n}" for n in range(len(activations))]
    functions, notes = [], []
    for name, activation in zip(names, activations, strict=True):
        emitted = emit(kernel_of(activation), (), target, name)
        functions += emitted.functions
        notes.append("\n".join([f"{name} is T for {describe(activation)}.", *emitted.notes]))

    settings = (
        (names[activations.index(d.activation)], d.weight_var, d.bias_var)
        for d in later
        if d.activation
    )
    runs = [(*setting, len(list(run))) for setting, run in groupby(settings)]
    numbers = {"weight_var": first.weight_var, "bias_var": first.bias_var}
    if target == "c":
        table = "".join("    {{{}_, {!r}, {!r}, {}}},\n".format(*run) for run in runs)
        functions.append(_C.format(table=table, **numbers))
    else:
        table = "".join("    ({}, {!r}, {!r}, {}),\n".format(*run) for run in runs)
        functions.append(f"# kernel, weight_var, bias_var, repeats\nLAYERS = [\n{table}]\n")
        if target == "mpmath":
            functions.append(_MPMATH.format(**numbers))
        else:
            functions += [_CONVERSIONS[target], _ARRAYS.format(convert="as_inputs", **numbers)]
    summary = (
        f"The NNGP Gram matrix of a network with {len(later)} hidden layers: K = Cb + Cw x.y / "
        "features, then K = Cb + Cw T(K_aa, K_bb, K_ab) for each, with T = E[s(u) s(v)]."
    )
    return standalone(target, functions, [summary, *notes])
