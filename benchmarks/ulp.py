"""Worst errors of generated NumPy code beside neural-tangents: `python -m benchmarks.ulp`."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import nngpverify as nv
from benchmarks.peer import run_peer
from nngpverify.codegen.accuracy import ulp_errors

COUNT = 1000
LAYERS = {"relu": "Relu()", "step": "RectifiedMonomial(0)", "erf": "Erf()", "gelu": "Gelu()"}


def regions():
    rng = np.random.default_rng(0)
    ordinary, extreme = (10 ** rng.uniform(-reach, reach, (2, COUNT)) for reach in (2, 300))
    inside, gap = rng.uniform(-0.9, 0.9, COUNT), 10 ** rng.uniform(-16, -3, COUNT)
    settings = {
        "interior": (*ordinary, inside),
        "near rho = 1": (*ordinary, 1 - gap),
        "near rho = -1": (*ordinary, gap - 1),
        "zero variance": (0 * ordinary[0], ordinary[1], inside),
        "extreme scale": (*extreme, inside),
    }
    return {name: np.array([a, b, r * a**0.5 * b**0.5]) for name, (a, b, r) in settings.items()}


def peer_values(layer, points):
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, "points.npy"))
        np.save(path, points)
        run_peer(f"""
            start = stax.Dense(1)[2](jnp.ones((1, 1)), jnp.zeros((1, 1)), None).replace(ntk=None)
            def one(a, b, c):
                given = start.replace(cov1=a[None], cov2=b[None], nngp=c[None, None])
                return stax.{layer}[2](given).nngp[0, 0]
            np.save({path!r}, jax.vmap(one)(*np.load({path!r})))
        """)
        return np.load(path)


def worst(values, exact):
    return "NaN" if np.isnan(values).any() else f"{ulp_errors(values, exact).max():.2g}"


def main():
    places = regions()
    print(f"| kernel | code | {' | '.join(places)} |\n{'|---' * (len(places) + 2)}|")
    for name, layer in LAYERS.items():
        kernel, generated = nv.derive(name), {}
        exec(kernel.source("numpy"), generated)
        exact = [list(map(partial(kernel.evalf, digits=25), *p)) for p in places.values()]
        ours = [generated["kernel"](*points) for points in places.values()]
        theirs = peer_values(layer, np.hstack(list(places.values()))).reshape(-1, COUNT)
        for code, values in ("generated", ours), ("neural-tangents", theirs):
            print(f"| {name} | {code} | {' | '.join(map(worst, values, exact))} |", flush=True)


if __name__ == "__main__":
    main()
