"""Direct counting: draw trials from the world itself, and count the violations."""

from collections.abc import Sequence

import numpy as np

from chernoff_lab.coverage.judge import Judge
from chernoff_lab.coverage.sieve import for_sketch, survivors, take
from chernoff_lab.coverage.tally import Tally
from chernoff_lab.worlds.drawing import Data, Sampler


def slack_trials(trials: int) -> int:
    """How many of the first trials skip the screen, so that the slack can be measured on them."""
    return min(trials, max(32, min(trials // 2000, 1000)))


class _Queue:
    """One judge's survivors, waiting to fill its blocks."""

    def __init__(self, judge: Judge, unscreened: int) -> None:
        self.judge, self.unscreened, self.tally = judge, unscreened, Tally()
        self._waiting: list[tuple[np.ndarray, Data]] = []

    def add(self, numbers: np.ndarray, block: Data, rows: np.ndarray) -> None:
        if len(rows):
            self._waiting.append((numbers[rows], take(block, rows)))
        if sum(len(numbers) for numbers, _ in self._waiting) >= 4 * self.judge.size:
            self.flush()

    def flush(self) -> None:
        if self._waiting:
            numbers, parts = zip(*self._waiting, strict=True)
            data = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
            self.tally += Tally.of(np.concatenate(numbers), self.judge.decide(data), self.unscreened)
            self._waiting = []


class Counter:
    """Counts any range of trials for several judges, on the same draws."""

    def __init__(self, sampler: Sampler, judges: Sequence[Judge], unscreened: int) -> None:
        self.sampler, self.judges, self.unscreened = sampler, judges, unscreened
        screens = [judge.screen for judge in judges if judge.screen]
        self.sketch = sampler.sketch if len(screens) == len(judges) else None
        self._rough = [for_sketch(screen, self.sketch) for screen in screens if self.sketch]

    def _blocks(self, numbers: np.ndarray) -> list[np.ndarray]:
        return [numbers[i : i + self.sampler.size] for i in range(0, len(numbers), self.sampler.size)]

    def _suspects(self, numbers: np.ndarray) -> np.ndarray:
        """The trials that some judge cannot clear on the sketch."""
        assert self.sketch
        block, kept = self.sketch.sampler.draw(numbers), numbers < self.unscreened
        for screen in self._rough:
            kept |= survivors(screen, block, len(numbers))
        return numbers[kept]

    def count(self, start: int, stop: int) -> list[Tally]:
        queues = [_Queue(judge, self.unscreened) for judge in self.judges]
        blocks = (
            np.arange(first, min(first + self.sampler.size, stop))
            for first in range(start, stop, self.sampler.size)
        )
        for numbers in self._blocks(np.concatenate([*map(self._suspects, blocks)])) if self.sketch else blocks:
            block = self.sampler.draw(numbers)
            for queue in queues:
                kept = survivors(queue.judge.screen, block, len(numbers))
                queue.add(numbers, block, np.flatnonzero(kept | (numbers < self.unscreened)))
        for queue in queues:
            queue.flush()
        return [Tally(stop - start) + queue.tally for queue in queues]
