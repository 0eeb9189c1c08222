"""Spreads a range of trials over threads, in tasks short enough to keep a run responsive."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from chernoff_lab.numerics.devices import thread_count

Result = TypeVar("Result")

_TASK_SECONDS = 0.15, 1.0
"""A task lasts eight times as long as the quickest, to hide its overhead; but within these."""


def in_order(
    work: Callable[[int, int], Result], start: int, end: int, unit: int, most: int = 2**40
) -> Iterator[Result]:
    """`work(start, stop)` over consecutive ranges, each a multiple of `unit`, yielded in order."""
    if end - start <= unit:
        yield work(start, end)
        return
    threads, size, quickest = thread_count(), unit, math.inf
    running: deque[Future[Result]] = deque()

    def timed(start: int, stop: int) -> Result:
        nonlocal size, quickest
        began = time.perf_counter()
        result = work(start, stop)
        seconds = time.perf_counter() - began
        quickest = min(quickest, seconds)
        growth = min(min(max(8 * quickest, _TASK_SECONDS[0]), _TASK_SECONDS[1]) / seconds, 16)
        size = max(min(int((stop - start) * growth), most) // unit, 1) * unit
        return result

    pool = ThreadPoolExecutor(threads)
    try:
        while running or start < end:
            while start < end and len(running) <= threads:
                # Tasks shrink near the end, so that the threads finish together.
                share = max(-(-(end - start) // (threads * unit)) * unit, size // 8 // unit * unit)
                stop = min(start + min(size, share), end)
                running.append(pool.submit(timed, start, stop))
                start = stop
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
