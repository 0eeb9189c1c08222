"""`falsify`: is there a world in which this bound fails more often than it may?"""

import itertools
import math
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from chernoff_lab.bounds.claim import Bound
from chernoff_lab.coverage.budget import Progress
from chernoff_lab.numerics import checks
from chernoff_lab.numerics.programs import unchanging
from chernoff_lab.search import explain
from chernoff_lab.search.climb import Candidate, Search
from chernoff_lab.search.confirm import Confirmer, affordable
from chernoff_lab.search.outcome import Counterexample, Outcome
from chernoff_lab.search.shrink import polished, shrunk
from chernoff_lab.search.space import Space

DEFAULT_SECONDS = 45.0
_LEAST_CANDIDATES = 50
_SECOND_LOOK = 250
"""After each so many candidates, the likeliest of those too close to call gets a longer count."""
_UNCONFIRMED = (
    "The closest world's estimate is above the limit, but too narrowly to be confirmed. "
    "Give that world more trials in verify."
)


class Hunt:
    """A search with its budget, which passes on the candidates that are worth confirming."""

    def __init__(
        self, space: Space, seconds: Any, candidates: Any, seed: Any, progress: Progress | None
    ) -> None:
        self.began, self.seed = time.monotonic(), checks.whole("seed", seed, 0, 2**64)
        seconds = DEFAULT_SECONDS if seconds is None and candidates is None else seconds
        self._seconds = math.inf if seconds is None else checks.positive("seconds", seconds)
        self._most = None if candidates is None else checks.whole("candidates", candidates, 1, 1e9)
        self._progress = progress or (lambda *_: None)
        self.space, self.search = space, Search(space, self.seed)
        self.confirm, self.interrupted = Confirmer(space, self.seed), False
        self.nearest: Candidate | None = None
        self._suspect: Candidate | None = None
        self._patience = 3 if space.compiles_for_each_n else 12
        self._failures: Counter[str] = Counter()

    def promising(self) -> Iterator[Candidate | None]:
        """For each candidate, itself if it looks confirmable, and otherwise None."""
        account = self.search.account
        try:
            for candidate in itertools.islice(self.search.candidates(), self._most):
                self._progress("searching", account.candidates, self._most)
                yield candidate and self.worthwhile(candidate)
                # The clock never stops a search that has had no chance to test anything.
                started = account.tested or account.candidates >= _LEAST_CANDIDATES
                if started and time.monotonic() - self.began > self._seconds:
                    return
        except KeyboardInterrupt:
            self.interrupted = True

    def worthwhile(self, candidate: Candidate) -> Candidate | None:
        signal = candidate.signal
        usable = not (signal.undecided or signal.vacuous)
        if usable and (
            not self.nearest or explain.nearness(candidate) > explain.nearness(self.nearest)
        ):
            self.nearest = candidate
        # Each false alarm raises the bar, so that a tight bound does not use up the time in them.
        ratios = signal.cautious() * affordable(signal)
        if not ratios.max() > 1 + 0.005 * self._failures[candidate.family.name]:
            rival = self._suspect.signal.needed().min() if self._suspect else np.inf
            close = signal.trials and affordable(signal, self._patience).any()
            if close and signal.needed().min() < rival:
                self._suspect = candidate
            return None
        place = np.argmin(np.where(ratios > 1, signal.needed() - np.log(ratios + 1), np.inf))
        candidate.blueprint = candidate.blueprint.but(delta=float(signal.deltas[place]))
        return candidate

    def confirmed(self, candidate: Candidate, bound: str) -> Counterexample | None:
        blueprint, exact = candidate.blueprint, not candidate.signal.trials
        if exact:  # idle models would multiply the datasets
            blueprint = blueprint.without_idle()
        if found := self.confirm(blueprint, exact):
            return explain.counterexample(self.space, blueprint, *found, bound)
        self._failures[candidate.family.name] += 1
        candidate.score = min(candidate.score, -0.05)
        return None

    def second_look(self, bound: str) -> Counterexample | None:
        """So narrow a failure would not survive shrinking, and loses only its idle models."""
        suspect = self._suspect
        if not suspect or self.search.account.candidates % _SECOND_LOOK:
            return None
        self._suspect, signal = None, suspect.signal
        padded = suspect.blueprint.but(delta=float(signal.deltas[signal.needed().argmin()]))
        if not (found := self.confirm(padded, False, self._patience)):
            return None
        plain = padded.without_idle().tidied()
        again = self.confirm(plain, False, 2 * self._patience)
        return explain.counterexample(
            self.space, plain if again else padded, *again or found, bound
        )

    def outcome(self, bound: Bound, counterexample: Counterexample | None) -> Outcome:
        account, closest, reason, notes = self.search.account, None, "", []
        if not counterexample:
            if self.interrupted and not self.nearest:
                raise KeyboardInterrupt
            notes = ["The search was interrupted."] * self.interrupted + explain.notes(self.search)
            if self.nearest:
                closest = explain.closest(self.search, self.nearest, bound.code)
                notes += [_UNCONFIRMED] * (closest.ratio > 1)
            else:
                reason = explain.why_untestable(self.search)
        verdict = "refuted" if counterexample else "survived" if closest else "untestable"
        return Outcome(
            *(str(bound), verdict, counterexample, closest, reason, account.candidates),
            *(dict(account.tested), tuple(notes), time.monotonic() - self.began, self.seed),
            interrupted=self.interrupted,
        )


def _counterexample(hunt: Hunt) -> Counterexample | None:
    space, name = hunt.space, hunt.space.bound.code
    with hunt.search.compiling_ahead():
        for candidate in hunt.promising():
            if not candidate:
                if found := hunt.second_look(name):
                    return found
                continue
            # An exact candidate needs no confirming before it is shrunk, which saves a compilation.
            exact = not candidate.signal.trials and candidate.blueprint.counts.sum() > 1
            found = None if exact else hunt.confirmed(candidate, name)
            if not (exact or found):
                continue
            hunt.search.pause()
            with suppress(KeyboardInterrupt):  # Ctrl-C then costs only the shrinking
                for blueprint, listed in shrunk(polished(candidate, hunt.search), space, hunt.seed):
                    if small := hunt.confirm(blueprint, listed):
                        return explain.counterexample(space, blueprint, *small, name)
            if found := found or hunt.confirmed(candidate, name):
                return found
    return None


def falsify(
    bound: Bound,
    seconds: float | None = None,
    seed: int = 0,
    *,
    candidates: int | None = None,
    n: Any = None,
    delta: Any = None,
    models: Any = None,
    worlds: Any = None,
    posterior: Any = None,
    progress: Progress | None = None,
) -> Outcome:
    """Searches the worlds, priors, n and δ that a bound's assumptions allow for a counterexample.

    A true bound is refuted with probability at most 1e-6. Surviving is evidence, and no proof.

    Args:
        seconds: when to stop searching; 45 by default. Confirming and shrinking may add a few.
        candidates: stop after so many instead, which gives the same run on a slower machine.
        n, delta, models: one value or a range (least, greatest) to keep to.
        worlds: search only these, over n and δ.
        posterior: overrides the bound's own scope, as in `verify`.

    >>> import chernoff_lab as cl
    >>> falsify(cl.controls.wald, candidates=200).verdict
    'refuted'
    """
    with unchanging():
        hunt = Hunt(
            Space.of(bound, posterior, n, delta, models, worlds),
            seconds,
            candidates,
            seed,
            progress,
        )
        return hunt.outcome(bound, _counterexample(hunt))


def assert_survives(bound: Bound, candidates: int = 2500, **options: Any) -> Outcome:
    """For a test suite: fails, with the counterexample or the reason, unless the bound survives.

    It counts candidates and not seconds, so it does the same on every run. Other options are
    those of `falsify`.
    """
    __tracebackhide__ = True  # pytest then points at the caller
    outcome = falsify(bound, candidates=candidates, **options)
    if outcome.interrupted:
        raise KeyboardInterrupt
    if outcome.verdict != "survived":
        raise AssertionError(str(outcome))
    return outcome
