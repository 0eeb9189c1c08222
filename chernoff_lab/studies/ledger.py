"""A bench that does no work twice.

A run that is resumed starts from the beginning, and finds each piece of work already done. So it
takes the same decisions as an unbroken run, and ends with the same counts. Evidence is stored, and
never a verdict, whose limits depend on how many cells the study has now.
"""

import dataclasses
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from chernoff_lab.coverage.bench import Bench, Draws
from chernoff_lab.coverage.budget import Progress
from chernoff_lab.coverage.estimate import Estimate
from chernoff_lab.coverage.judge import Judge
from chernoff_lab.coverage.tally import Tally
from chernoff_lab.laws.law import Unavailable
from chernoff_lab.studies.keys import digest
from chernoff_lab.studies.store import Store
from chernoff_lab.worlds.tilting import Proposal

Value = TypeVar("Value")

_SAVE_SECONDS = 1.0
"""Tallies are saved this often, or after a hundredth of a count's time so far if that is longer."""


def _restored(kind: type[Value], stored: Mapping[str, Any]) -> Value:
    return kind(**{name: tuple(x) if isinstance(x, list) else x for name, x in stored.items()})


class Ledger(Bench):
    """Looks in `store` first, and has `bench` do the rest. `place` is the key of the world."""

    def __init__(self, store: Store, bench: Bench, place: str, progress: Progress) -> None:
        self.store, self.bench, self.place, self.progress = store, bench, place, progress
        self._keys: dict[Judge, str] = {}

    def _key(self, judges: Sequence[Judge], *work: Any) -> str:
        for judge in judges:
            if judge not in self._keys:
                self._keys[judge] = digest(judge.identity)
        return digest(self.place, [self._keys[judge] for judge in judges], work)

    def _remembered(self, key: str, work: Callable[[], Any]) -> Any:
        if (stored := self.store.answer(key)) is None:
            try:
                stored = {"answer": work()}
            except Unavailable as reason:
                stored = {"unavailable": str(reason)}
            stored = self.store.keep_answer(key, stored)
        if "unavailable" in stored:
            raise Unavailable(stored["unavailable"])
        return stored["answer"]

    def solve(self, work: Callable[..., Estimate], judge: Judge, *arguments: Any) -> Estimate:
        key = self._key([judge], "solve", work, arguments)
        stored = self._remembered(key, lambda: vars(self.bench.solve(work, judge, *arguments)))
        return _restored(Estimate, stored)

    def aim(self, judges: Sequence[Judge], seed: int) -> tuple[Proposal, list[float]]:
        def work() -> Any:
            proposal, heaviest = self.bench.aim(judges, seed)
            return {name: (x.shape, x.ravel()) for name, x in vars(proposal).items()}, heaviest

        arrays, heaviest = self._remembered(self._key(judges, "aim", seed), work)
        return Proposal(**{k: np.reshape(x, shape) for k, (shape, x) in arrays.items()}), heaviest

    def count(self, draws: Draws, start: int, stop: int) -> Iterator[list[Tally]]:
        stream = draws.seed, draws.unscreened, draws.proposal
        keys = {judge: self._key([judge], "count", *stream) for judge in draws.judges}
        totals = dict.fromkeys(draws.judges, Tally())
        while True:
            for judge, key in keys.items():
                while stored := self.store.tally(key, start + totals[judge].trials, stop):
                    totals[judge] += _restored(Tally, stored)
            first, *others = sorted({start + total.trials for total in totals.values()})
            if first == stop:
                break
            # The judges that are furthest behind catch up with the next, and then share its draws.
            behind = [judge for judge in keys if start + totals[judge].trials == first]
            part = dataclasses.replace(draws, judges=behind) if others else draws
            for more in self._saved(part, keys, first, others[0] if others else stop):
                totals |= {j: totals[j] + tally for j, tally in zip(behind, more, strict=True)}
        yield list(totals.values())

    def _saved(
        self, draws: Draws, keys: Mapping[Judge, str], start: int, stop: int
    ) -> Iterator[list[Tally]]:
        began = saved = time.monotonic()
        unsaved = nothing = [Tally()] * len(draws.judges)
        for more in self.bench.count(draws, start, stop):
            unsaved = [a + b for a, b in zip(unsaved, more, strict=True)]
            reached, now = start + unsaved[0].trials, time.monotonic()
            self.progress("counting", reached, stop)
            if reached == stop or now - saved > max(_SAVE_SECONDS, (now - began) / 100):
                pairs = zip(draws.judges, unsaved, strict=True)
                self.store.keep_tallies(start, reached, {keys[j]: vars(x) for j, x in pairs})
                yield unsaved
                start, saved, unsaved = reached, now, nothing
