"""What was chosen on one dataset, and what can be said of its risk."""

import functools
import json
import math
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from chernoff_lab.worlds.priors import Prior

if TYPE_CHECKING:
    import pandas as pd


def _rounded_up(value: float) -> str:
    """Six digits that never understate a bound."""
    if not math.isfinite(value) or value == 0:
        return f"{value:g}"
    unit = 10.0 ** (math.floor(math.log10(abs(value))) - 5)
    return f"{math.ceil(value / unit - 1e-9) * unit:.6g}"


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    """With probability 1 − δ over the sample, the posterior's risk is at most `certificate`."""

    bound: str
    n: int
    delta: float
    status: str
    """"certificate", or "estimate" if the bound uses the sample's own CGF."""
    upper: float
    """The bound's value, whichever its status."""
    posterior: np.ndarray
    empirical_risk: float
    kl: float
    prior: Prior
    empirical_risks: np.ndarray
    assumes: tuple[str, ...]
    notes: tuple[str, ...]
    _scores: Callable[[], np.ndarray] | None
    within: float | None = None
    """On an infinite class, how far below `upper` the least score might be."""

    @property
    def certificate(self) -> float | None:
        return self.upper if self.status == "certificate" else None

    @property
    def estimate(self) -> float | None:
        return self.upper if self.status == "estimate" else None

    @property
    def model(self) -> int | None:
        """The chosen model's number, or None if the posterior is spread over several."""
        return int(self.posterior.argmax()) if self.posterior.max() == 1 else None

    @property
    def name(self) -> str | None:
        return None if self.model is None else self._name(self.model)

    def _name(self, model: int) -> str:
        return self.prior.names[model] if self.prior.names else str(model)

    @functools.cached_property
    def scores(self) -> np.ndarray | None:
        """The bound on each single model, or None if the claim is not made for all of them."""
        return self._scores() if self._scores else None

    @property
    def penalties(self) -> np.ndarray | None:
        return None if self.scores is None else self.scores - self.empirical_risks

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"scores": self.scores, "_scores": None}

    def table(self, top: int | None = None) -> dict[str, list[Any]]:
        """Columns about the models, the heaviest first and then by score."""
        columns = {"weight": self.posterior, "empirical_risk": self.empirical_risks}
        columns["log_prior"] = self.prior.log_weights
        if self.scores is not None:
            columns |= {"penalty": self.scores - self.empirical_risks, "score": self.scores}
        order = np.lexsort((columns.get("score", self.empirical_risks), -self.posterior))[:top]
        names = {"model": [*map(self._name, order)]}
        return names | {name: values[order].tolist() for name, values in columns.items()}

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.table())

    def to_dict(self) -> dict[str, Any]:
        names = "bound n delta status certificate estimate model name empirical_risk kl within"
        return {name: getattr(self, name) for name in f"{names} assumes notes".split()}

    def to_json(self) -> str:
        """Strict JSON, in which an infinite bound is null. Weights are in the models' order."""
        plain = {name: None if x == math.inf else x for name, x in self.to_dict().items()}
        lists = {"names": self.prior.names, "posterior": self.posterior.tolist()}
        return json.dumps(plain | lists, allow_nan=False)

    def __repr__(self) -> str:
        model = self.model
        shown = int(self.posterior.argmax())
        called = f"model {shown}" + (f" ({self._name(shown)!r})" if self.prior.names else "")
        spread = f"a posterior, with most weight ({self.posterior.max():.6g}) on {called}"
        upper = _rounded_up(self.upper)
        claim = {
            "certificate": f"risk ≤ {upper} with probability at least 1 − {self.delta:g}",
            "estimate": f"risk below about {upper}, with no guarantee",
        }
        examined = "" if self.within is None else " examined"
        lines = [
            ("chosen", spread if model is None else called),
            ("sample", f"n = {self.n:,}, {len(self.posterior):,} models{examined}"),
            ("", f"empirical risk {self.empirical_risk:.6g}, KL {self.kl:.4g}"),
            ("assumes", "; ".join(self.assumes)),
            *(("note", note) for note in self.notes),
        ]
        body = (
            textwrap.fill(text, 100, initial_indent=f"  {label:<11}", subsequent_indent=" " * 13)
            for label, text in lines
        )
        return "\n".join([f"{self.bound} {self.status}: {claim[self.status]}", *body])
