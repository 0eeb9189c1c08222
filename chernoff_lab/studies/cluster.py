"""A bench whose work is done on a Dask cluster. Workers need no files: only the caller stores."""

import dataclasses
import functools
import math
import pickle
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

from chernoff_lab.coverage.bench import Bench, Draws
from chernoff_lab.coverage.estimate import Estimate
from chernoff_lab.coverage.judge import Judge
from chernoff_lab.coverage.tally import Tally
from chernoff_lab.coverage.verify import judge_for
from chernoff_lab.laws.law import Unavailable
from chernoff_lab.numerics.precision import float64
from chernoff_lab.numerics.programs import make_room
from chernoff_lab.posteriors.rules import NAMED
from chernoff_lab.studies.keys import platform
from chernoff_lab.studies.store import Halted
from chernoff_lab.worlds import World
from chernoff_lab.worlds.tilting import Proposal

_TASK_SECONDS = 2.0


@functools.lru_cache(4)
def _unpacked(parcel: bytes) -> Any:
    with float64():  # or JAX's arrays would arrive as float32
        return pickle.loads(parcel)


@functools.lru_cache(32)
def _judge(world: bytes, recipe: bytes) -> Judge:
    make_room()
    bound, *setting = _unpacked(recipe)
    return judge_for(bound, _unpacked(world), *setting)


def _task(
    work: Callable[..., Any], expected: Any, world: bytes, recipes: list[bytes], *arguments: Any
) -> Any:
    if platform() != expected:
        raise Halted(f"The workers must be alike, and they differ: {expected} and {platform()}")
    try:
        return work([_judge(world, recipe) for recipe in recipes], *arguments)
    except Unavailable as reason:  # an ordinary answer, which Dask would log as a failure
        return reason


def _solve(judges: list[Judge], work: Callable[..., Estimate], *arguments: Any) -> Estimate:
    return work(*judges, *arguments)


def _count(judges: list[Judge], draws: Draws, start: int, stop: int, first: bool) -> Any:
    """The tallies, and how many trials would make a task of the right length."""
    counter, began = dataclasses.replace(draws, judges=judges).counter, time.perf_counter()
    tallies = counter.count(start, min(start + counter.unit, stop) if first else stop)
    growth = min(_TASK_SECONDS / (time.perf_counter() - began), 64)
    return tallies, math.ceil(tallies[0].trials * growth / counter.unit) * counter.unit


class Cluster(Bench):
    """A lost worker's tasks are done again by another, with the same result."""

    threads = 32
    """The measurements to keep going at once."""

    def __init__(self, client: Any, check_assumptions: bool) -> None:
        self.client, self.check_assumptions = client, check_assumptions
        self._lock = threading.Lock()
        self._worlds: dict[World, Any] = {}
        self._recipes = WeakKeyDictionary[Judge, bytes]()
        self.platform = client.submit(platform, pure=False).result()
        ours = platform() | {"device": self.platform["device"]}
        if self.platform != ours:
            raise Halted(f"The workers need the versions used here, {ours}, not {self.platform}")

    def _submit(self, work: Callable[..., Any], judges: Sequence[Judge], *arguments: Any) -> Any:
        from chernoff_lab.studies.parcels import packed

        world, n = judges[0].stated
        with self._lock:
            if world not in self._worlds:  # a task's result, unlike scattered data, can be remade
                self._worlds[world] = self.client.submit(bytes, packed(world), pure=False)
            for judge in set(judges) - set(self._recipes):
                # The lab tells its own rules by identity, so those travel by name.
                rule = judge.rule.name if NAMED.get(judge.rule.name) is judge.rule else judge.rule
                recipe = judge.bound, n, judge.delta, rule, self.check_assumptions
                self._recipes[judge] = packed(recipe)
            common = work, self.platform, self._worlds[world], [self._recipes[j] for j in judges]
        return self.client.submit(_task, *common, *arguments, pure=False)

    @contextmanager
    def _watched(self) -> Iterator[None]:
        """Tells the loss of the cluster from an error in a cell."""
        try:
            yield
        except Exception as error:
            if self.client.status == "running" and not isinstance(error, CancelledError):
                raise
            raise Halted("The scheduler was lost") from error

    def _done(self, work: Callable[..., Any], judges: Sequence[Judge], *arguments: Any) -> Any:
        with self._watched():
            result = self._submit(work, judges, *arguments).result()
        if isinstance(result, Unavailable):
            raise result
        return result

    def solve(self, work: Callable[..., Estimate], judge: Judge, *arguments: Any) -> Estimate:
        return self._done(_solve, [judge], work, *arguments)

    def aim(self, judges: Sequence[Judge], seed: int) -> tuple[Proposal, list[float]]:
        return self._done(Bench().aim, judges, seed)

    def count(self, draws: Draws, start: int, stop: int) -> Iterator[list[Tally]]:
        work = _count, draws.judges, dataclasses.replace(draws, judges=())
        tallies, size = self._done(*work, start, stop, True)
        start, running = start + tallies[0].trials, deque[Any]()
        yield tallies
        while start < stop or running:
            with self._watched():
                room = 2 * sum(self.client.nthreads().values()) + 1  # workers come and go
                while start < stop and len(running) < room:
                    end = min(start + size, stop)
                    running.append(self._submit(*work, start, end, False))
                    start = end
                tallies, size = running.popleft().result()
            yield tallies


@contextmanager
def connected(scheduler: Any, check_assumptions: bool) -> Iterator[Cluster]:
    """`scheduler` is an address, or one of Dask's clusters."""
    try:
        from distributed import Client
    except ImportError:
        raise ValueError('A scheduler needs Dask: pip install "chernoff-lab[cluster]".') from None
    try:
        client = Client(scheduler, set_as_default=False, timeout=15)
    except OSError as error:
        raise ValueError(f"No scheduler answers at {scheduler}: {error}.") from None
    with client:
        yield Cluster(client, check_assumptions)
