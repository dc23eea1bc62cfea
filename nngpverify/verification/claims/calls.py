"""Run a user's function under a time limit, with the kind of argument that it takes."""

import contextvars
import ctypes
import inspect
import math
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from numbers import Real
from typing import Any, TypeVar, cast

import numpy as np

from nngpverify.model.arrays import Array
from nngpverify.model.errors import InputError, quoted
from nngpverify.model.points import NAMES

Result = TypeVar("Result")

TIMEOUT = 20.0
_one_at_a_time = threading.RLock()  # the warning filters belong to the whole process


class OutOfTimeError(Exception):
    """A job did not return in time."""


class Clock:
    """The seconds that a user's code, or the work on a formula, may still take."""

    def __init__(self, seconds: float) -> None:
        self.limit = self.left = positive_number("timeout", seconds)

    def run(self, job: Callable[[], Result]) -> Result:
        """`job`, without its warnings, in a thread that cannot keep Python from exiting."""
        outcome: list[Any] = []
        jax: Any = sys.modules.get("jax")
        wants_x64 = jax and jax.config.jax_enable_x64  # a `with` block sets it for one thread

        def work() -> None:
            try:
                with np.errstate(all="ignore"), ExitStack() as stack:
                    if jax and jax.config.jax_enable_x64 != wants_x64:
                        stack.enter_context(jax.enable_x64(wants_x64))
                    outcome.append((job(), None))
            except BaseException as error:
                outcome.append((None, error))

        thread = threading.Thread(target=contextvars.copy_context().run, args=[work], daemon=True)
        with _one_at_a_time, warnings.catch_warnings(action="ignore"):
            start = time.monotonic()
            thread.start()
            try:
                thread.join(max(self.left, 0))
            finally:
                self.left -= time.monotonic() - start
                if not (finished := bool(outcome)):  # ends a loop in Python; others are left idle
                    stop = ctypes.c_ulong(thread.ident or 0), ctypes.py_object(KeyboardInterrupt)
                    ctypes.pythonapi.PyThreadState_SetAsyncExc(*stop)
        if not finished:
            raise OutOfTimeError(
                f"The function did not return within the time limit of {self.limit:g} s. If it is "
                "only slow, raise timeout=."
            )
        result: Result
        result, error = outcome[0]
        if error is not None:
            raise error
        return result


def positive_number(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < 1e9:
        raise InputError(f"{name} must be a positive number; got {quoted(value)}.")
    return float(value)


def require_signature(function: Any, *names: str) -> None:
    wanted = f"a function of ({', '.join(names)})"
    if not callable(function):
        raise InputError(f"Expected {wanted}; got {quoted(function)}.")
    try:
        inspect.signature(function).bind(*names)
    except TypeError as error:
        raise InputError(f"{name_of(function)} must be {wanted}: {error}.") from None
    except ValueError:  # compiled functions may have no signature to read
        pass


def by_name(function: Any, parameters: tuple[str, ...]) -> Callable[..., Any]:
    """`function` of (var1, var2, cov, *parameters). Those it has names for are passed by name."""
    with suppress(TypeError, ValueError):
        signature = inspect.signature(function)
        signature.bind(*NAMES, **dict.fromkeys(parameters))
        if parameters and signature.parameters.keys() >= set(parameters):
            return lambda *given: function(
                *given[:3], **dict(zip(parameters, given[3:], strict=True))
            )
    require_signature(function, *NAMES, *parameters)
    return cast(Callable[..., Any], function)


def name_of(function: Any) -> str:
    return str(getattr(function, "__name__", type(function).__name__))


def described(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:200]}".removesuffix(": ")


def containers(dtype: Any = np.float64) -> Iterator[tuple[str, Callable[[Array], Any]]]:
    """Ways to hand over a copy of an array. The first call has imported any framework in use."""
    yield "NumPy arrays", lambda values: np.array(values, dtype=dtype)
    if jax := sys.modules.get("jax"):
        yield "JAX arrays", lambda values: jax.numpy.array(np.asarray(values, dtype=dtype))
    if torch := sys.modules.get("torch"):
        yield "PyTorch tensors", lambda values: torch.tensor(np.asarray(values, dtype=dtype))
        yield "float32 PyTorch tensors", lambda values: torch.tensor(values, dtype=torch.float32)


def numbers(result: Any) -> Any:
    """What came back, as a new float32 or float64 array. A complex value is NaN."""
    if hasattr(result, "detach"):
        result = result.detach().cpu().numpy()
    array = np.ma.filled(result, np.nan) if np.ma.isMaskedArray(result) else np.array(result)
    if result is None or array.dtype.kind not in "biufcO":
        raise TypeError(f"it returned {quoted(result)}, which is not a number")
    if array.dtype.kind in "cO":
        array = array.astype(np.complex128) if array.dtype.kind == "O" else array
        array = np.where(array.imag == 0, array.real, math.nan).astype(array.real.dtype)
    if array.dtype == np.float16:
        raise TypeError("it returned float16; only float32 and float64 can be checked")
    return array.astype(np.float32 if array.dtype == np.float32 else np.float64)


class Code:
    """A function of (var1, var2, cov, *parameters), called on arrays whatever it takes."""

    def __init__(self, function: Callable[..., Any], clock: Clock, dtype: Any) -> None:
        self.function, self.clock = function, clock
        self.dtype = np.dtype(dtype)
        self.style, self._wrap = next(containers(dtype))
        self._takes_arrays = True

    def adapt(self, probes: Array, parameters: tuple[float, ...]) -> None:
        """Settle on the first way of calling that works at one of `probes`, and note its dtype."""
        scalar = "one point at a time", float if self.dtype == np.float64 else np.float32, False

        def styles() -> Iterator[Any]:
            yield from ((name, wrap, True) for name, wrap in containers(self.dtype))
            yield scalar
            yield from ((f"0-d {name}", wrap, False) for name, wrap in containers(self.dtype))

        def search() -> None:
            for probe in probes.T:
                for self.style, self._wrap, self._takes_arrays in styles():
                    try:
                        found = self._call(np.stack([probe, probe], axis=1), parameters)
                    except (Exception, SystemExit):
                        continue
                    self.dtype = min(self.dtype, found.dtype)
                    return
            self.style, self._wrap, self._takes_arrays = scalar

        self.clock.run(search)

    def __call__(self, points: Array, parameters: tuple[float, ...]) -> tuple[Array, list[str]]:
        """The values, with NaN and a description wherever it raised."""
        return self.clock.run(lambda: self._located(points, parameters))

    def _located(self, points: Array, parameters: tuple[float, ...]) -> tuple[Array, list[str]]:
        count = points.shape[1]
        try:
            return self._call(points, parameters).astype(np.float64), [""] * count
        except (Exception, SystemExit) as error:
            if count == 1:
                return np.array([np.nan]), [described(error)]
            failure = described(error)
        parts = [self._located(points[:, i : i + 1], parameters) for i in range(count)]
        errors = [part[1][0] for part in parts]
        if not any(errors):
            return np.full(count, np.nan), [f"{failure} (for many points at once)"] * count
        return np.concatenate([part[0] for part in parts]), errors

    def _call(self, points: Array, parameters: tuple[float, ...]) -> Any:
        if not self._takes_arrays:
            found = (self.function(*map(self._wrap, point), *parameters) for point in points.T)
            return np.concatenate([_flat(numbers(value), 1) for value in found])
        return _flat(numbers(self.function(*map(self._wrap, points), *parameters)), len(points[0]))


def _flat(values: Any, count: int) -> Any:
    if values.size != count:
        raise TypeError(f"it returned shape {values.shape} for {count} point{'s' * (count > 1)}")
    return values.ravel()
