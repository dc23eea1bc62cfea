"""Gaussian process regression: against neural-tangents, plain SciPy, and its LAPACK calls alone."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

import nngpverify as nv
from benchmarks.harness import Case, best_time
from benchmarks.peer import peer_seconds

WEIGHT_VAR, BIAS_VAR, NOISE_VAR, OUTPUTS = 2.0, 0.1, 0.01, 10


class Job(NamedTuple):
    train: int
    test: int
    features: int
    depth: int
    wanted: str  # "mean", or the mean with the "variance" or the "cov"

    def data(self) -> list[Any]:
        shapes = (self.train, self.features), (self.train, OUTPUTS), (self.test, self.features)
        return list(map(np.random.default_rng(0).standard_normal, shapes))

    def net(self) -> Any:
        return nv.MLP(depth=self.depth, activation="relu", weight_var=WEIGHT_VAR, bias_var=BIAS_VAR)

    def __str__(self) -> str:
        return (
            f"Posterior {self.wanted}: {self.train:,} training and {self.test:,} test inputs of "
            f"{self.features}, ReLU, depth {self.depth}"
        )


def ours(job: Job) -> float:
    net, data = job.net(), job.data()
    return best_time(lambda: getattr(nv.posterior(net, *data, noise_var=NOISE_VAR), job.wanted))


def neural_tangents(job: Job) -> float:
    """Under jit. It has no call for the variance alone, so it is timed on the other two."""
    return peer_seconds(f"""
        dense = lambda: stax.Dense(1, W_std={WEIGHT_VAR} ** 0.5, b_std={BIAS_VAR} ** 0.5)
        layers = [part for _ in range({job.depth}) for part in (dense(), stax.Relu())]
        kernel = stax.serial(*layers, dense())[2]

        @jax.jit
        def predict(x, y, test):
            infer = nt.predict.gp_inference(
                kernel(x, None, "nngp"), y, diag_reg={NOISE_VAR}, diag_reg_absolute_scale=True
            )
            prior = kernel(test, None, "nngp") if {job.wanted == "cov"} else None
            return infer("nngp", kernel(test, x, "nngp"), prior)

        rng = np.random.default_rng(0)
        data = [jnp.asarray(rng.standard_normal(s)) for s in {[a.shape for a in job.data()]}]
        job = lambda: predict(*data)
    """)


def plain_kernel(job: Job, x: Any, x2: Any) -> tuple[Any, Any]:
    """The arc-cosine recursion as it is usually typed; also the variances of `x2`."""
    products = x @ x2.T, (x * x).sum(axis=1), (x2 * x2).sum(axis=1)
    cov, var1, var2 = (BIAS_VAR + WEIGHT_VAR / job.features * part for part in products)
    for _ in range(job.depth):
        scale = np.sqrt(np.outer(var1, var2))
        theta = np.arccos(np.clip(cov / scale, -1, 1))
        moment = (scale * np.sin(theta) + (np.pi - theta) * cov) / np.pi
        cov, var1, var2 = (BIAS_VAR + WEIGHT_VAR / 2 * part for part in (moment, var1, var2))
    return cov, var2


def plain_scipy(job: Job) -> float:
    x, y, test = job.data()

    def predict() -> tuple[Any, Any]:
        train = plain_kernel(job, x, x)[0] + NOISE_VAR * np.eye(len(x))
        factor, (cross, prior) = linalg.cholesky(train, lower=True), plain_kernel(job, x, test)
        whitened = linalg.solve_triangular(factor, cross, lower=True)
        return cross.T @ linalg.cho_solve((factor, True), y), prior - (whitened**2).sum(axis=0)

    p = nv.posterior(job.net(), x, y, test, noise_var=NOISE_VAR)
    assert all(map(partial(np.allclose, atol=1e-6), predict(), (p.mean, p.variance)))
    return best_time(predict)


def lapack_alone(job: Job) -> float:
    """The inputs' products, the factorisation and the solve; no layer of the kernel."""
    x, _, test = (np.asfortranarray(part) for part in job.data())

    def run() -> None:
        train = linalg.blas.dsyrk(1.0, x, lower=1)
        np.einsum("aa->a", train)[...] += 1
        factor = linalg.lapack.dpotrf(train, lower=1, overwrite_a=1, clean=0)[0]
        cross = linalg.blas.dgemm(1.0, x, test, trans_b=1)
        linalg.blas.dtrsm(1.0, factor, cross, lower=1, overwrite_b=1)

    return best_time(run)


BESIDE_THE_PEER = [
    Job(1000, 1000, 32, 3, "mean"),
    Job(1000, 1000, 32, 3, "cov"),
    Job(1000, 4000, 784, 20, "mean"),
    Job(4000, 1000, 32, 3, "cov"),
]
BESIDE_SCIPY = [
    Job(50, 50, 32, 3, "variance"),
    Job(1000, 1000, 32, 3, "variance"),
    Job(4000, 1000, 784, 3, "variance"),
]
CASES = [
    Case(str(job), partial(ours, job), name, partial(peer, job), target)
    for name, peer, target, jobs in [
        ("neural-tangents", neural_tangents, 3, BESIDE_THE_PEER),
        ("plain NumPy and SciPy", plain_scipy, None, BESIDE_SCIPY),
        ("its BLAS and LAPACK calls alone", lapack_alone, None, BESIDE_SCIPY[1:]),
    ]
    for job in jobs
]
