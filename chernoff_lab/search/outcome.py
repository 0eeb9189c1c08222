"""What a search found, in words and as code that reproduces it."""

import html
import json
import re
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from chernoff_lab.coverage.replay import Trial
from chernoff_lab.coverage.report import Report
from chernoff_lab.worlds import World

_HEADER = "import numpy as np\nimport chernoff_lab as cl\n\n"


def script(world: str, bound: str, options: Mapping[str, Any]) -> str:
    arguments = ", ".join(f"{name}={value!r}" for name, value in options.items())
    imports = _HEADER if "np." in world else _HEADER.partition("\n")[2]
    if (module := re.match(r"(?!cl\.)(\w+)\.(?!restated)", bound)) is not None:
        imports = f"{imports.rstrip()}\nimport {module[1]}\n\n"
    return f"{imports}world = {world}\nreport = cl.verify({bound}, world, {arguments})"


@dataclass(frozen=True, repr=False)
class Closest:
    """Where a bound came nearest to failing too often."""

    world: World
    n: int
    delta: float
    ratio: float
    """Of the failure probability to δ; for a claim about a mean, of its two sides."""
    code: str

    def __repr__(self) -> str:
        headline = f"The closest world reached {self.ratio:.3g} of what the claim allows:"
        return f"{headline}\n\n{_block(self.code)}"


@dataclass(frozen=True, repr=False)
class Counterexample:
    world: World
    n: int
    delta: float
    report: Report
    """The confirmation. Its limits are paid for by the whole search's error of 1e-6."""
    trial: Trial | None
    """A dataset on which the bound fails, with the posterior that breaks it."""
    code: str

    @property
    def ratio(self) -> float:
        return self.report.probability / self.delta

    def __repr__(self) -> str:
        dataset = [f"A dataset that breaks it, {self.trial}"] if self.trial else []
        return "\n\n".join([str(self.report), *dataset, "To reproduce it:", _block(self.code)])


def _block(code: str) -> str:
    return textwrap.indent(code, "    ")


def as_json(setting: Closest | Counterexample | None) -> dict[str, Any] | None:
    if setting is None:
        return None
    fields = {"world": str(setting.world), "n": setting.n, "delta": setting.delta}
    if isinstance(setting, Closest):
        return fields | {"ratio": setting.ratio, "code": setting.code}
    return fields | {"code": setting.code, "report": json.loads(setting.report.to_json())}


@dataclass(frozen=True, repr=False)
class Outcome:
    bound: str
    verdict: str
    """"refuted", "survived" or "untestable"."""
    counterexample: Counterexample | None
    closest: Closest | None
    reason: str
    """Why the claim is untestable."""
    candidates: int
    searched: Mapping[str, int]
    """How many worlds of each family the claim was tested in."""
    notes: tuple[str, ...]
    seconds: float
    seed: int
    interrupted: bool

    def to_json(self) -> str:
        settings = {name: as_json(getattr(self, name)) for name in ("counterexample", "closest")}
        return json.dumps(vars(self) | settings, allow_nan=False)

    def __repr__(self) -> str:
        effort = f"{self.candidates:,} candidates in {self.seconds:.0f} s, seed {self.seed}"
        parts = [f"{self.bound}: {self.verdict} ({effort})", textwrap.fill(self.reason, 100)]
        if self.verdict == "survived":
            families = (f"  {count:>7,}  {name}" for name, count in self.searched.items())
            parts.append("\n".join(["That is evidence, not proof. Worlds tested:", *families]))
        parts += [textwrap.fill(note, 100, break_on_hyphens=False) for note in self.notes]
        return "\n\n".join(filter(None, [*parts, str(self.counterexample or self.closest or "")]))

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"
