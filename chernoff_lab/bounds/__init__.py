"""The catalogue. A bound with parameters is called with them: `fixed_tilt(0.25)`."""

from chernoff_lab.bounds.cgf import complexity
from chernoff_lab.bounds.claim import Bound
from chernoff_lab.bounds.classical import (
    alquier,
    chernoff,
    comparator,
    fixed_tilt,
    mcallester,
    occam,
    seeger,
)
from chernoff_lab.bounds.paper import (
    averaged_rate,
    bounded_cgf,
    model_dependent_cgf,
    model_sub_gaussian,
    pac_bayes_chernoff,
    pac_bayes_chernoff_at,
    seeger_chernoff,
    sub_gamma,
    sub_gaussian,
)

__all__ = [
    "Bound",
    "alquier",
    "averaged_rate",
    "bounded_cgf",
    "chernoff",
    "comparator",
    "complexity",
    "fixed_tilt",
    "mcallester",
    "model_dependent_cgf",
    "model_sub_gaussian",
    "occam",
    "pac_bayes_chernoff",
    "pac_bayes_chernoff_at",
    "seeger",
    "seeger_chernoff",
    "sub_gamma",
    "sub_gaussian",
]
