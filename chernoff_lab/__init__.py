"""A Monte Carlo verification lab for PAC-Bayes bounds.

Names load on first use, so importing the package neither imports JAX nor changes a setting.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from chernoff_lab import bounds, laws, plots, posteriors, proof, studies, worlds
    from chernoff_lab.bounds import assume, controls
    from chernoff_lab.bounds.cgf import cgf_bound
    from chernoff_lab.bounds.claim import Bound
    from chernoff_lab.bounds.decorators import black_box, bound, inequality, learned_prior, lemma
    from chernoff_lab.coverage.report import Report
    from chernoff_lab.coverage.verify import Interrupted, verify
    from chernoff_lab.files import read_losses
    from chernoff_lab.numerics.kl import binary_kl, kl_inverse
    from chernoff_lab.numerics.legendre import inverse_rate, rate
    from chernoff_lab.search.falsify import assert_survives, falsify
    from chernoff_lab.search.tighten import tighten
    from chernoff_lab.selection import Selection, guarantees, select
    from chernoff_lab.studies.ranking import rank
    from chernoff_lab.studies.sweep import curve, sweep
    from chernoff_lab.worlds import priors

_MODULES = {
    "assume": "bounds.assume",
    "bounds": "bounds",
    "controls": "bounds.controls",
    "laws": "laws",
    "plots": "plots",
    "posteriors": "posteriors",
    "priors": "worlds.priors",
    "proof": "proof",
    "studies": "studies",
    "worlds": "worlds",
}
_HOMES = {
    "Bound": "bounds.claim",
    "Interrupted": "coverage.verify",
    "Report": "coverage.report",
    "assert_survives": "search.falsify",
    "Selection": "selection",
    "binary_kl": "numerics.kl",
    "black_box": "bounds.decorators",
    "bound": "bounds.decorators",
    "cgf_bound": "bounds.cgf",
    "curve": "studies.sweep",
    "falsify": "search.falsify",
    "guarantees": "selection",
    "inequality": "bounds.decorators",
    "inverse_rate": "numerics.legendre",
    "kl_inverse": "numerics.kl",
    "learned_prior": "bounds.decorators",
    "lemma": "bounds.decorators",
    "rank": "studies.ranking",
    "rate": "numerics.legendre",
    "read_losses": "files",
    "select": "selection",
    "sweep": "studies.sweep",
    "tighten": "search.tighten",
    "verify": "coverage.verify",
}

__all__ = [
    "Bound",
    "Interrupted",
    "Report",
    "Selection",
    "assert_survives",
    "assume",
    "binary_kl",
    "black_box",
    "bound",
    "bounds",
    "cgf_bound",
    "controls",
    "curve",
    "falsify",
    "guarantees",
    "inequality",
    "inverse_rate",
    "kl_inverse",
    "laws",
    "learned_prior",
    "lemma",
    "plots",
    "posteriors",
    "priors",
    "proof",
    "rank",
    "rate",
    "read_losses",
    "select",
    "studies",
    "sweep",
    "tighten",
    "verify",
    "worlds",
]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"{__name__}.{_MODULES[name]}")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
