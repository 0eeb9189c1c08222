"""From a search's state to its outcome."""

from contextlib import suppress

import numpy as np

from chernoff_lab.bounds.claim import source_of
from chernoff_lab.coverage.exact import exact_chances
from chernoff_lab.coverage.judge import Judge
from chernoff_lab.coverage.replay import Trial
from chernoff_lab.coverage.report import Report
from chernoff_lab.coverage.ruling import Outcome as Ruling
from chernoff_lab.search.blueprint import Blueprint
from chernoff_lab.search.climb import Candidate, Search
from chernoff_lab.search.outcome import Closest, Counterexample, script
from chernoff_lab.search.signal import Signal, datasets, measure
from chernoff_lab.search.space import Space


def _script(space: Space, blueprint: Blueprint, bound: str, **options: object) -> str:
    setting = {"n": blueprint.n} | ({} if space.averaged else {"delta": blueprint.delta})
    if space.posterior is not None:
        options["posterior"] = _Source(source_of(space.posterior))
    return script(blueprint.code(), bound, setting | options)


class _Source(str):
    __repr__ = str.__str__


def counterexample(
    space: Space, blueprint: Blueprint, judge: Judge, report: Report, bound: str
) -> Counterexample:
    trial, options = None, {"method": report.method}
    if report.method != "exact":
        assert report.first_violation is not None
        trial = report.replay(report.first_violation)
        options |= {"trials": report.trials, "seed": report.seed}  # type: ignore[dict-item]
    elif not space.averaged:
        data, masses, _ = datasets(judge, space, 0)
        if space.bound.kind == "single-draw" and "luck" not in data:
            data, masses = {k: np.repeat(x, 64, 0) for k, x in data.items()}, np.repeat(masses, 64)
            data["luck"] = np.resize(np.linspace(0.005, 0.995, 64), len(masses))
        likely = masses * (judge.decide(data).outcome == Ruling.VIOLATED)
        if likely.any():
            trial = Trial.judged(judge, None, {k: x[[likely.argmax()]] for k, x in data.items()}, 1)
    code = _script(space, blueprint, bound, **options)
    return Counterexample(judge.stated[0], blueprint.n, blueprint.delta, report, trial, code)


def _discounted(signal: Signal) -> np.ndarray:
    """A large δ counts for less, since every bound is close there."""
    return signal.cautious(6) * (1 - signal.deltas) ** 0.25


def nearness(candidate: Candidate) -> tuple[float, float]:
    return float(_discounted(candidate.signal).max()), candidate.score


def closest(search: Search, candidate: Candidate, bound: str) -> Closest:
    space, signal, blueprint = search.space, candidate.signal, candidate.blueprint
    if signal.ratios.any():
        place = _discounted(signal).argmax()
        blueprint = blueprint.but(delta=float(signal.deltas[place]))
    # Afresh, since the best of many estimates is too high.
    judge = space.judge(blueprint)
    again = measure(judge, space, search.seed)
    ratio = float(again.ratios[again.deltas == blueprint.delta][0])
    # A scan is rough, and an integral is not.
    if blueprint.counts.sum() == 1 and not (again.trials or space.averaged):
        with suppress(ValueError):
            ratio = exact_chances(judge, True)[Ruling.VIOLATED] / blueprint.delta
    blueprint = blueprint.without_idle().tidied()
    code = _script(space, blueprint, bound)
    return Closest(blueprint.world(), blueprint.n, blueprint.delta, ratio, code)


def why_untestable(search: Search) -> str:
    account, space = search.account, search.space
    if account.undecided or account.vacuous:
        faults = {"NaN": account.undecided, "infinite or above every loss": account.vacuous}
        listed = " and ".join(f"{name} in {count:,}" for name, count in faults.items() if count)
        return f"The bound was {listed} of the worlds that it admits, and usable in none."
    reasons = [reason for reason, _ in account.reasons.most_common(1)] + [*account.barred.values()]
    if not search.families:
        needs = "; ".join(assumption.needs for assumption in space.assumes) or "nothing"
        return (
            f"No world that the search can build meets both the ranges and the assumptions "
            f"({needs}). For laws of your own, pass worlds=[...]."
        )
    return (
        f"None of the {account.candidates:,} worlds tried met the assumptions. For example, "
        f"{reasons[0].partition(' Choose another')[0]} To name worlds that do, pass worlds=[...]."
    )


def notes(search: Search) -> list[str]:
    account, space, found = search.account, search.space, []
    if account.extent:
        n, low, high, models = np.transpose(account.extent)
        deltas = "" if space.averaged else f", δ from {low.min():g} to {high.max():g}"
        most = f"{models.max():,.0f}".replace("inf", "infinitely many")
        most = "one model" if models.max() == 1 else f"up to {most} models"
        found.append(f"It covered n from {n.min():,.0f} to {n.max():,.0f}{deltas}, and {most}.")
    if unreached := [family.name for family in search.families[search.opened :]]:
        found += [f"A longer search would also try: {'; '.join(unreached)}."] * bool(account.tested)
    idle = [f.name for f in search.families[: search.opened - 1] if not account.tested[f.name]]
    if account.tested and (idle := [name for name in idle if name not in account.barred]):
        found.append(f"No world could be tested among: {'; '.join(idle)}.")
    if space.averaged:
        found.append(
            "A mean is tested only where it is exact, which rules out most worlds of many models "
            "or large n. Try those with verify."
        )
    found += [f"Not tried: {name}. {why}" for name, why in account.barred.items()]
    if blueprint := account.first_undecided:
        found.append(
            f"The bound was undecided on some datasets of {account.undecided:,} worlds, which "
            f"count as untested. The first was at n = {blueprint.n:,} and δ = {blueprint.delta:g}, "
            f"in {blueprint.tidied().code()}"
        )
    return [*found, *account.remarks]
