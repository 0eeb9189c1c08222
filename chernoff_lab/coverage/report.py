"""The result of checking one bound in one world, with its evidence."""

import dataclasses
import functools
import html
import json
import math
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from chernoff_lab import __version__
from chernoff_lab.coverage.bench import Draws
from chernoff_lab.coverage.estimate import Estimate
from chernoff_lab.coverage.judge import Judge
from chernoff_lab.coverage.replay import Trial
from chernoff_lab.coverage.tally import Tally
from chernoff_lab.numerics import checks
from chernoff_lab.numerics.noise import MOST_TRIALS
from chernoff_lab.worlds.tilting import Proposal

if TYPE_CHECKING:
    import pandas as pd

_SEARCHES = {
    "exact": "the worst one, found exactly",
    "searched": "the worst one that a search found",
}
_MEANS = {"expectation": "the mean of left − right", "lemma": "the moment over its constant"}


def _advice(estimate: Estimate, tally: Tally, delta: float) -> str | None:
    """What would settle an inconclusive result."""
    if estimate.verdict(delta) != "inconclusive":
        return None
    if estimate.undecided:
        first = "" if tally.first_undecided is None else f" See replay({tally.first_undecided})."
        return (
            "The bound is NaN, or a rule's weights are no distribution, on some datasets. "
            f"That rules out `holds` until it is mended.{first}"
        )
    low, high = estimate.limits
    distance = abs(estimate.probability - delta)
    if estimate.method == "exact":
        return None
    if tally.trials == 0 or estimate.degenerate or distance < 1e-3 * delta:
        return "More trials may settle it."
    if estimate.probability > delta:
        growth = ((estimate.probability - low) / distance) ** 2
    else:  # a limit far above the estimate falls as 1/trials, and a near one as its square root
        ratio = (high - estimate.probability) / distance
        growth = max(ratio, min(ratio**2, 16 * estimate.probability / distance**2 / tally.trials))
    return f"About {1.5 * growth * tally.trials:.1e} trials should settle it."


def strict(value: Any) -> Any:
    """JSON has no infinities."""
    if isinstance(value, dict):
        return {name: strict(item) for name, item in value.items()}
    if isinstance(value, tuple):
        return [*map(strict, value)]
    return None if isinstance(value, float) and not math.isfinite(value) else value


@dataclass(frozen=True, repr=False)
class Report:
    """See the page on verdicts for what each field means."""

    bound: str
    world: str
    n: int
    delta: float
    kind: str
    verdict: str
    probability: float
    mean: float | None
    interval: tuple[float, float]
    limits: tuple[float, float]
    standard_error: float
    confidence: float
    method: str
    search: str
    posterior: str
    trials: int
    violations: int
    undecided: int
    vacuous: int
    first_violation: int | None
    first_undecided: int | None
    slack: float
    slack_trials: int
    degenerate: bool
    interrupted: bool
    notes: tuple[str, ...]
    seed: int
    source: str
    versions: str
    tilted: "Report | None"
    proposal: Proposal | None = field(compare=False)
    _replay: Callable[[int], Trial] | None = field(compare=False)

    @classmethod
    def of(
        cls,
        judge: Judge,
        estimate: Estimate,
        tally: Tally,
        slacks: Sequence[float],
        draws: Draws | None,
        **rest: Any,
    ) -> "Report":
        kind, device = judge.bound.kind, jax.devices()[0].device_kind
        advice = None if kind in _MEANS else _advice(estimate, tally, judge.delta)
        counts = (
            "trials",
            "violations",
            "undecided",
            "vacuous",
            "first_violation",
            "first_undecided",
        )
        measured = ("interval", "limits", "standard_error", "method", "degenerate")
        return cls(
            bound=str(judge.bound),
            world=str(judge.world),
            n=judge.stated[1],
            delta=judge.delta,
            kind=kind,
            verdict=estimate.verdict(judge.threshold),
            probability=math.nan if kind in _MEANS else estimate.probability,
            mean=estimate.probability if kind in _MEANS else None,
            search=judge.search,
            posterior=judge.rule.name,
            slack=sorted(slacks)[len(slacks) // 2] if slacks else math.nan,
            slack_trials=len(slacks),
            notes=judge.remarks + estimate.notes + ((advice,) if advice else ()),
            source=judge.bound.source,
            versions=f"chernoff_lab {__version__}, jax {jax.__version__}, {device}",
            _replay=functools.partial(draws.replay, judge) if draws else None,
            **{name: getattr(tally, name) for name in counts},
            **{name: getattr(estimate, name) for name in measured},
            **rest,
        )

    @property
    def approximate(self) -> bool:
        """Whether the upper end of `interval` rests on the normal approximation."""
        return self.interval != self.limits

    def replay(self, number: int) -> Trial:
        """Draws and judges one trial again, by its number."""
        if self._replay is None:
            raise ValueError("This report has no trials to replay; run verify again with its seed.")
        return self._replay(
            checks.whole("The trial's number", number, 0, (self.trials or MOST_TRIALS) - 1)
        )

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_replay": None}  # compiled programs cannot be pickled

    def to_dict(self) -> dict[str, Any]:
        names = [f.name for f in dataclasses.fields(self) if f.compare]
        values = {name: getattr(self, name) for name in names}
        return values | {
            "approximate": self.approximate,
            "tilted": self.tilted and self.tilted.to_dict(),
        }

    def to_json(self) -> str:
        """Strict JSON, in which an infinite or missing number is null."""
        return json.dumps(strict(self.to_dict()), allow_nan=False)

    def to_row(self) -> dict[str, Any]:
        """The report with one number or string in each field."""
        row: dict[str, Any] = {}
        for name, value in self.to_dict().items():
            if name in ("interval", "limits"):
                ends = (
                    ("lower", "upper")
                    if name == "interval"
                    else ("rigorous_lower", "rigorous_upper")
                )
                row |= zip(ends, value, strict=True)
            elif name != "tilted":
                row[name] = " ".join(value) if name == "notes" else value
        return row

    def to_frame(self) -> "pd.DataFrame":
        """One row, with the columns of `sweep`."""
        import pandas as pd

        return pd.DataFrame([self.to_row()])

    def _counts(self, kind: str) -> str:
        parts = [f"{self.violations:,} of {self.trials:,} {kind} failed"]
        if self.first_violation is not None:
            parts.append(f"first number {self.first_violation}")
        parts += [
            f"{count:,} {name}"
            for name in ("undecided", "vacuous")
            if (count := getattr(self, name))
        ]
        return ", ".join(parts)

    def _lines(self) -> list[tuple[str, str]]:
        sizes = "every n up to" if self.kind == "anytime" else "n ="
        lines = [("world", f"{self.world}, {sizes} {self.n:,}")]
        if self.kind in _MEANS:
            limits = "in [{:.4g}, {:.4g}]".format(*self.interval)
            if self.method != "exact":
                limits += f" with {100 * self.confidence:.10g}% confidence"
                limits += f", from {self.trials:,} {self.method} trials"
            elif self.interval[0] == self.interval[1]:
                limits = "exactly"
            lines.append(("measured", f"{_MEANS[self.kind]} is {self.mean:.7g}, {limits}"))
        elif self.method == "exact":
            low, high = self.limits
            exact = f"{low:.10g}, exactly" if low == high else f"between {low:.7g} and {high:.7g}"
            lines.append(("fails", f"with probability {exact}"))
        else:
            low, high = self.interval
            interval = f"{100 * self.confidence:.10g}% interval [{low:.3g}, {high:.3g}]"
            estimate = (
                f"with probability {self.probability:.3g}"
                if self.probability
                else "too rarely to see"
            )
            lines.append(("fails", f"{estimate}, {interval}"))
            if self.approximate:
                lines.append(
                    ("", f"that upper end is approximate; {self.limits[1]:.3g} is rigorous")
                )
            lines.append(("trials", self._counts("tilted trials" if self.proposal else "trials")))
        if self.tilted:
            lines.append(("", self.tilted._counts("tilted trials")))
        rule = f"{'one model drawn from ' * (self.kind == 'single-draw')}{self.posterior}"
        if self.kind != "lemma":
            lines.append(("posterior", _SEARCHES.get(self.search, f"{rule}, a fixed rule")))
        if not np.isnan(self.slack):
            lines.append(("slack", f"{self.slack:.4g}, the median of {self.slack_trials} trials"))
        notes = ("Interrupted: this is what was counted so far.",) * self.interrupted + self.notes
        lines += [("note", note) for note in notes]
        lines += [("source", self.source)] * bool(self.source)
        return [*lines, ("seed", f"{self.seed} ({self.versions})")]

    @property
    def _headline(self) -> str:
        scope = {"expectation": " in expectation", "lemma": ""}
        return f"{self.bound}{scope.get(self.kind, f' at δ = {self.delta:g}')}: {self.verdict}"

    def __repr__(self) -> str:
        lines = (
            textwrap.fill(text, 100, initial_indent=f"  {label:<11}", subsequent_indent=" " * 13)
            for label, text in self._lines()
        )
        return "\n".join([self._headline, *lines])

    def _repr_html_(self) -> str:
        left = 'style="text-align: left"'
        rows = "".join(
            f"<tr><th {left}>{label}</th><td {left}>{html.escape(text)}</td></tr>"
            for label, text in self._lines()
        )
        return (
            f"<table><tr><th colspan=2 {left}>{html.escape(self._headline)}</th></tr>{rows}</table>"
        )
