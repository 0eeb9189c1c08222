"""Makes a counterexample small: few models, small n, round numbers, a familiar δ."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from chernoff_lab.search.blueprint import Blueprint, rounded
from chernoff_lab.search.climb import Account, Candidate, Search
from chernoff_lab.search.confirm import affordable
from chernoff_lab.search.genes import Genes
from chernoff_lab.search.signal import Signal, measure
from chernoff_lab.search.simpler import LAST, NUMBERS, STRUCTURE, round_below
from chernoff_lab.search.space import Space

_MOST_TRIES = 400
_ROOM = 1.25
"""A step may give up the ratio to δ down to this, so that the result stays easy to reproduce."""


def _oddness(deltas: np.ndarray) -> np.ndarray:
    return abs(np.log(deltas / 0.05)) * np.where(deltas > 0.2, 3, 1)


def _appeal(candidate: Candidate) -> tuple[float, float]:
    """How good a start for shrinking a candidate is, and the δ at which it is that."""
    signal, blueprint = candidate.signal, candidate.blueprint
    models = np.minimum(blueprint.counts[blueprint.prior > 0], 100)
    size = 0.2 * np.log(blueprint.n) + 0.1 * np.log(models).sum() + 0.3 * len(models)
    room = np.log(np.clip(signal.cautious(), 1, 3))
    appeal = np.where(affordable(signal), 4 * room - _oddness(signal.deltas) - size, -np.inf)
    return appeal.max(), float(signal.deltas[appeal.argmax()])


def polished(candidate: Candidate, search: Search) -> Candidate:
    """The first counterexample is often a freak, so the climb goes on towards a plainer one."""
    best, family = candidate, candidate.family
    turns = min(int(80 * family.weight), 150)
    if search.space.compiles_for_each_n:  # its trials are slow, and another n means compiling
        turns = 60 if search.space.bound.opaque else 0
    for turn in range(turns):
        rng = np.random.default_rng([search.seed, turn, 1])
        genes = best.genes.mutated(rng) if turn % 3 else Genes(rng)
        other = search.evaluate(family, genes, Account())
        if (
            other
            and other.signal.undecided <= best.signal.undecided
            and _appeal(other) > _appeal(best)
        ):
            best = other
    return dataclasses.replace(best, blueprint=best.blueprint.but(delta=_appeal(best)[1]))


def _familiar(signal: Signal, room: float) -> int | None:
    """The δ nearest 0.05, and round if possible, at which a refutation could be confirmed."""
    deltas = signal.deltas
    oddness = _oddness(deltas) + 30 * (rounded(deltas, 1) != deltas)
    usable = affordable(signal) & (signal.cautious() >= np.minimum(room, deltas**-0.5))
    return int(np.where(usable, oddness, np.inf).argmin()) if usable.any() else None


def shrunk(candidate: Candidate, space: Space, seed: int) -> list[tuple[Blueprint, bool]]:
    """Versions to confirm, the simplest first, and whether each can be judged exactly."""
    best, signal = candidate.blueprint.without_idle(), candidate.signal
    room = min(_ROOM, signal.cautious()[signal.deltas == best.delta][0])
    rng, tries, trail = np.random.default_rng([seed, 0, 0]), 0, []

    def smaller_n(b: Blueprint) -> Iterator[Blueprint]:
        sizes = (
            candidate.family.sizes(space)
            if space.compiles_for_each_n
            else round_below(b.n, space.n[0])
        )
        sizes += [] if space.compiles_for_each_n else [int(rounded(b.n, 2))]
        yield from (b.but(n=n) for n in dict.fromkeys(sizes) if n < b.n)

    def other_delta(b: Blueprint) -> Iterator[Blueprint]:
        for delta in (0.05, 0.1, 0.01, 0.001, float(rounded(b.delta, 1))):
            if delta == b.delta:
                return
            if space.delta[0] <= delta <= space.delta[1]:
                yield b.but(delta=delta)

    def attempt(simpler: Blueprint) -> bool:
        nonlocal best, signal
        if not space.models[0] <= simpler.counts.sum() <= space.models[1]:
            return False
        try:
            padded = space.padded(simpler)
            if (
                len(padded.counts) == len(simpler.counts)
                and padded.counts.sum() > simpler.counts.sum()
            ):
                # This claim counts idle models, and each other size would have to be compiled.
                if len(simpler.counts) == len(best.counts):
                    return False
                simpler = padded
            found = measure(space.judge(padded), space, int(rng.integers(2**62)))
        except ValueError:
            return False
        place = _familiar(found, room)
        if place is None or found.undecided > signal.undecided:
            return False
        if not min(best.delta, 1e-3) <= found.deltas[place] <= max(best.delta, 0.2):
            return False
        if found.trials and not signal.trials:
            trail.append((best.tidied(), True))
        best, signal = simpler.but(delta=float(found.deltas[place])), found
        return True

    tidying = [smaller_n, *NUMBERS, other_delta]
    steps = [other_delta, *STRUCTURE, *tidying, STRUCTURE[-1], *tidying, *LAST]
    for step in [other_delta, smaller_n] if best.layout == "given" else steps:
        for _ in range(12):
            for simpler in step(best):
                tries += 1
                if tries < _MOST_TRIES and attempt(simpler):
                    break
            else:
                break
            if step is other_delta:
                break
    return [(best.tidied(), not signal.trials), *trail[-1:]]
