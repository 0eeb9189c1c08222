"""Every result of the paper on four kinds of world, the steps of its proof, and the controls."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd

from chernoff_lab import bounds, laws
from chernoff_lab.bounds import Bound, controls
from chernoff_lab.bounds.assume import AssumptionError
from chernoff_lab.coverage.budget import Progress
from chernoff_lab.coverage.report import Report
from chernoff_lab.coverage.verify import verify
from chernoff_lab.coverage.workers import thread_count
from chernoff_lab.numerics.elementary import exp_excess
from chernoff_lab.proof.check import Check
from chernoff_lab.proof.giveaway import chain
from chernoff_lab.proof.rates import equation_10, lemma_17
from chernoff_lab.proof.tails import lemma_7, moment, theorem_6
from chernoff_lab.worlds import Correlated, Independent, World

N, DELTA = 12, 0.05
_TRIALS, _CONFIDENCE = 4000, 0.99999

# Four models each, so that the worlds share compiled code. Every lower proxy is at most ¼.
_WORLDS: dict[str, Callable[..., World]] = {
    "light-tailed": partial(Independent, laws.Gaussian(1, [0.2, 0.3, 0.4, 0.5])),
    "heavy-tailed": partial(Independent, laws.Pareto([2.5, 3, 3.5, 4], 0.33)),
    "discrete": partial(Independent, laws.Bernoulli([0.5, 0.5, 0.7, 0.7])),
    "correlated": partial(Correlated, laws.Beta([0.2, 0.3, 0.4, 0.5], 0.2), 0.5),
}


def _results() -> dict[str, Bound]:
    return {
        "Equation 1": bounds.mcallester,
        "Equation 2": bounds.seeger,
        "Theorem 1": bounds.alquier(1.0),
        "Theorem 3": bounds.fixed_tilt(1.0),
        "Theorem 4": bounds.comparator(lambda risk, empirical: 2 * (risk - empirical) ** 2),
        "Equation 7": bounds.chernoff,
        "Theorem 8": bounds.pac_bayes_chernoff,
        "Equation 18": bounds.pac_bayes_chernoff_at(N // 2),
        "Averaged rate": bounds.averaged_rate,
        "Corollary 10": bounds.seeger_chernoff,
        "Corollary 11": bounds.bounded_cgf(lambda tilt: (jnp.cosh(tilt / 4) - 1) * 4),
        "Corollary 12": bounds.sub_gaussian,
        "Corollary 13": bounds.sub_gamma(0.25, 0.05),
        "Corollary 14": bounds.model_dependent_cgf(
            lambda models, tilt: 100 * models.lower_variance_proxy * exp_excess(tilt / 10)
        ),
        "Corollary 15": bounds.model_sub_gaussian,
        "Occam": bounds.occam,
    }


@dataclass(frozen=True)
class Audit:
    worlds: dict[str, World]
    results: dict[str, dict[str, Report | None]]
    """By result and world; None where a world is outside the result's assumptions."""
    steps: dict[str, list[Check]]
    giveaways: dict[str, pd.DataFrame]
    controls: list[Report]

    @property
    def passed(self) -> bool:
        """Whether everything came out as the theory says."""
        reports = [report for row in self.results.values() for report in row.values() if report]
        return (
            all(report.verdict == "holds" for report in reports)
            and all(check.passed for checks in self.steps.values() for check in checks)
            and all(report.verdict == "refuted" for report in self.controls)
        )


def audit(seed: int = 0, progress: Progress = lambda *_: None) -> Audit:
    """Runs the audit, at n = 12 and δ = 0.05. It is mostly compilation, which threads can share."""
    worlds = {name: make() for name, make in _WORLDS.items()}
    options: dict[str, Any] = {"trials": _TRIALS, "seed": seed, "confidence": _CONFIDENCE}

    def result(bound: Bound, name: str) -> Report | None:
        world = _WORLDS[name](prior=np.eye(4)[3]) if bound is bounds.chernoff else worlds[name]
        try:
            return verify(bound, world, N, DELTA, **options)
        except AssumptionError:
            return None

    def steps(world: World) -> list[Check]:
        return [
            theorem_6(world, (10, 100, 1000), models=1, trials=400, seed=seed),
            lemma_7(world, N, models=1, trials=400, seed=seed),
            equation_10(world, N, trials=256, seed=seed),
            lemma_17(world),
            moment(world, N, trials=400, seed=seed),
        ]

    pool = ThreadPoolExecutor(min(thread_count(), 4))
    try:
        catalogue = _results()
        cells = {
            (row, name): pool.submit(result, catalogue[row], name)
            for name in worlds
            for row in catalogue
        }
        checks = {name: pool.submit(steps, world) for name, world in worlds.items()}
        refuted = [pool.submit(verify, *setting, **options) for setting in controls.refutations()]
        futures: list[Any] = [*cells.values(), *checks.values(), *refuted]
        for done, future in enumerate(futures):
            progress("auditing", done, len(futures))
            future.result()
    finally:
        pool.shutdown(cancel_futures=True)

    results = {row: {name: cells[row, name].result() for name in worlds} for row in catalogue}
    stepped = {name: future.result() for name, future in checks.items()}
    giveaways = {
        name: chain(stepped[name][-1], stronger, theorem)
        for name in worlds
        if (stronger := results["Averaged rate"][name]) and (theorem := results["Theorem 8"][name])
    }
    return Audit(worlds, results, stepped, giveaways, [future.result() for future in refuted])
