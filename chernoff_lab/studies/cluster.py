"""A bench whose work is done on a Dask cluster. Workers need no files: only the caller stores."""

import dataclasses
import functools
import pickle
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from chernoff_lab.coverage.bench import Bench, Draws
from chernoff_lab.coverage.estimate import Estimate
from chernoff_lab.coverage.judge import Judge
from chernoff_lab.coverage.tally import Tally
from chernoff_lab.coverage.verify import judge_for
from chernoff_lab.numerics.precision import float64
from chernoff_lab.posteriors.rules import NAMED
from chernoff_lab.studies.keys import is_installed, platform
from chernoff_lab.studies.store import Halted
from chernoff_lab.worlds import World
from chernoff_lab.worlds.tilting import Proposal

_TASK_SECONDS = 1.0


@functools.lru_cache(4)
def _unpacked(parcel: bytes) -> Any:
    with float64():  # or JAX's arrays would arrive as float32
        return pickle.loads(parcel)


@functools.lru_cache(32)
def _judge(world: bytes, recipe: bytes) -> Judge:
    bound, *setting = _unpacked(recipe)
    return judge_for(bound, _unpacked(world), *setting)


def _task(
    work: Callable[..., Any], expected: Any, world: bytes, recipes: list[bytes], *arguments: Any
) -> Any:
    if platform() != expected:
        raise Halted(f"The workers must be alike, and they differ: {expected} and {platform()}")
    return work([_judge(world, recipe) for recipe in recipes], *arguments)


def _solve(judges: list[Judge], work: Callable[..., Estimate], *arguments: Any) -> Estimate:
    return work(*judges, *arguments)


def _count(judges: list[Judge], draws: Draws, start: int, stop: int, seconds: float) -> list[Tally]:
    """Stops short after so many seconds, not counting those of compilation."""
    stretches = Bench().count(dataclasses.replace(draws, judges=judges), start, stop)
    tallies, deadline = next(stretches), time.monotonic() + seconds
    while time.monotonic() < deadline and (more := next(stretches, None)):
        tallies = [a + b for a, b in zip(tallies, more, strict=True)]
    return tallies


class Cluster(Bench):
    """A lost worker's tasks are done again by another, with the same result."""

    threads = 32
    """The measurements to keep going at once."""

    def __init__(self, client: Any, check_assumptions: bool) -> None:
        self.client, self.check_assumptions = client, check_assumptions
        self._lock = threading.Lock()
        self._worlds: dict[World, Any] = {}
        self.platform = self._result(client.submit(platform, pure=False))
        ours = platform() | {"device": self.platform["device"]}
        if self.platform != ours:
            raise Halted(f"The workers need the versions used here, {ours}, not {self.platform}")

    def _submit(self, work: Callable[..., Any], judges: Sequence[Judge], *arguments: Any) -> Any:
        (world, n), checked = judges[0].stated, self.check_assumptions
        with self._lock, _own_modules_by_value() as pack:
            # The lab tells its own rules by identity, so those travel by name.
            rules = [j.rule.name if NAMED.get(j.rule.name) is j.rule else j.rule for j in judges]
            pairs = zip(judges, rules, strict=True)
            recipes = [pack((judge.bound, n, judge.delta, rule, checked)) for judge, rule in pairs]
            try:
                if world not in self._worlds:  # a task's result, unlike scattered data, is remade
                    self._worlds[world] = self.client.submit(bytes, pack(world), pure=False)
                common = work, self.platform, self._worlds[world], recipes
                return self.client.submit(_task, *common, *arguments, pure=False)
            except Exception as error:
                if self.client.status == "running":
                    raise
                raise Halted("The scheduler was lost") from error

    @staticmethod
    def _result(future: Any) -> Any:
        try:
            return future.result()
        except Exception as error:
            if future.status == "error":
                raise
            raise Halted("The scheduler was lost") from error

    def solve(self, work: Callable[..., Estimate], judge: Judge, *arguments: Any) -> Estimate:
        return self._result(self._submit(_solve, [judge], work, *arguments))

    def aim(self, judges: Sequence[Judge], seed: int) -> tuple[Proposal, list[float]]:
        return self._result(self._submit(Bench().aim, judges, seed))

    def count(self, draws: Draws, start: int, stop: int) -> Iterator[list[Tally]]:
        submit = functools.partial(
            self._submit, _count, draws.judges, dataclasses.replace(draws, judges=())
        )
        yield (first := self._result(submit(start, stop, _TASK_SECONDS)))
        # The first task has shown how many trials make a task of the right length.
        size, running = first[0].trials, deque[Any]()
        starts = deque(range(start + size, stop, size))
        while starts or running:
            room = 2 * sum(self.client.nthreads().values()) + 1  # workers come and go
            while starts and len(running) < room:
                begin = starts.popleft()
                running.append(submit(begin, min(begin + size, stop), float("inf")))
            yield self._result(running.popleft())


@contextmanager
def _own_modules_by_value() -> Iterator[Callable[[Any], bytes]]:
    """A worker would not find the user's own modules, or worse, would find an old version."""
    import cloudpickle

    with ExitStack() as undo:
        registered = cloudpickle.list_registry_pickle_by_value()
        for name, module in list(sys.modules.items()):
            if name in registered or "." in name or is_installed(module):
                continue
            if getattr(module, "__name__", None) == name and not hasattr(module, "__path__"):
                cloudpickle.register_pickle_by_value(module)
                undo.callback(cloudpickle.unregister_pickle_by_value, module)
        yield cloudpickle.dumps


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
