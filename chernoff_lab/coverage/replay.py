"""One trial, drawn again from its number."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from chernoff_lab.coverage.continuous import ContinuousJudge
from chernoff_lab.coverage.judge import Judge
from chernoff_lab.coverage.ruling import Outcome
from chernoff_lab.worlds.drawing import Data


@dataclass(frozen=True, repr=False)
class Trial:
    """A dataset's statistics, the posterior chosen on it, and the claim's two sides there."""

    number: int | None
    """None for a dataset that was listed, not drawn."""
    outcome: str
    """"covered", "violated", "undecided" or "vacuous"."""
    left: float
    right: float
    kl: float
    posterior: np.ndarray
    """The weight of each model."""
    risk: np.ndarray
    empirical_risk: np.ndarray
    weight: float = 1.0
    """The importance weight, if the trial was drawn with a tilt."""
    sample_variance: np.ndarray | None = None
    """Present, like `losses`, if the bound needed it to be drawn."""
    losses: np.ndarray | None = None
    n: int | None = None
    """For an anytime claim, where it first fails or else comes closest."""
    log_prior: np.ndarray | None = None
    """In a world of groups, the prior that each cell holds."""

    @classmethod
    def judged(cls, judge: Judge, number: Any, data: Data, weight: float) -> Any:
        if isinstance(judge, ContinuousJudge):
            return judge.trial(number, data)
        outcome, left, right, kl, weights, n = (field[0] for field in judge.decide(data))
        if judge.bound.kind == "anytime":
            seen = data["losses"][:, : int(n)]
            data = {"losses": seen, "empirical_risk": seen.mean(1)}
        return cls(
            *(number, Outcome(outcome).name.lower(), float(left), float(right), float(kl)),
            *(weights, judge.world.truth("risk")),
            weight=weight,
            n=int(n) if judge.bound.kind == "anytime" else None,
            **{name: x[0] for name, x in data.items() if name in cls.__dataclass_fields__},
        )

    @property
    def violated(self) -> bool:
        return self.outcome == "violated"

    @property
    def gap(self) -> np.ndarray:
        return self.risk - self.empirical_risk

    def __repr__(self) -> str:
        heaviest = [
            i for i in np.argsort(-self.posterior, kind="stable")[:5] if self.posterior[i] != 0
        ]
        rest = np.count_nonzero(self.posterior) - len(heaviest)
        entry, shown = "model" if self.log_prior is None else "cell", []
        if self.losses is not None and self.losses.shape[1] == 1:
            more = " …" * (len(self.losses) > 20)
            shown = [f"  losses {' '.join(f'{x:.4g}' for x in self.losses[:20, 0])}{more}"]
        return "\n".join(
            [
                ("listed" if self.number is None else f"trial {self.number}")
                + f": {self.outcome}"
                + (f" at n = {self.n:,}" if self.n else ""),
                f"  left {self.left:.8g}, right {self.right:.8g}, KL {self.kl:.4g}",
                *shown,
                f"  {entry:>7} {'weight':>10} {'risk':>12} {'empirical':>12}",
                *(
                    f"  {i:>7} {self.posterior[i]:>10.4g} {self.risk[i]:>12.6g} "
                    f"{self.empirical_risk[i]:>12.6g}"
                    for i in heaviest
                ),
                *([f"  and {rest:,} lighter {entry}s"] if rest else []),
            ]
        )
