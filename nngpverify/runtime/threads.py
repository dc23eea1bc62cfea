"""Independent tasks on all cores, each with single-threaded BLAS."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import chain, islice
from typing import Any, TypeVar

from nngpverify.model.errors import InputError, quoted

Task = TypeVar("Task")
Result = TypeVar("Result")

_lock = threading.Lock()
_holders: list[ExitStack] = []


def thread_count() -> int:
    """NNGPVERIFY_THREADS, or else the cores that this process may use."""
    if setting := os.environ.get("NNGPVERIFY_THREADS"):
        if not setting.isdecimal() or int(setting) < 1:
            raise InputError(f"NNGPVERIFY_THREADS must be 1 or more, not {quoted(setting)}.")
        return int(setting)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """The setting is the whole process's, so the last of several users restores it."""
    with _lock:
        stack = _holders[0] if _holders else ExitStack()
        if not _holders:
            stack.enter_context(_blas().limit(limits=1, user_api="blas"))
        _holders.append(stack)
    try:
        yield
    finally:
        with _lock:
            _holders.pop()
            if not _holders:
                stack.close()


def run_tasks(
    work: Callable[[Task], Result], tasks: Iterable[Task], executor: Executor | None = None
) -> Iterator[Result]:
    """`work` on each task, in order. Only a few results are held, and Ctrl-C drops the rest."""
    if executor is not None and not hasattr(executor, "submit"):
        raise InputError(f"executor must be a concurrent.futures.Executor; got {quoted(executor)}.")
    tasks = iter(tasks)
    first = list(islice(tasks, 2))
    threads = thread_count()
    with ExitStack() as stack:
        stack.enter_context(single_threaded_blas())
        if executor is None and (threads == 1 or len(first) < 2):
            yield from map(work, chain(first, tasks))
            return
        ahead = 4 * threads if executor is None else 64
        pool = executor or stack.enter_context(ThreadPoolExecutor(threads))
        pending: deque[Future[Result]] = deque()
        try:
            for task in chain(first, tasks):
                pending.append(pool.submit(work, task))
                if len(pending) >= ahead:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            for future in pending:
                future.cancel()
