"""An infinite class of models, of which the first are simulated and the rest accounted for."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from chernoff_lab.laws import Law
from chernoff_lab.numerics import checks
from chernoff_lab.worlds.independent import Independent
from chernoff_lab.worlds.priors import InfinitePrior
from chernoff_lab.worlds.world import MOST_MODELS


class Countable(Independent):
    """Independent models 0, 1, 2, …, of which the first `simulated` are drawn.

    `law` takes an array of the models' numbers. Under a union bound the others fail with
    probability at most δ times their prior, and `verify` adds that to its upper limit.

    >>> from chernoff_lab import laws
    >>> from chernoff_lab.worlds.priors import geometric
    >>> Countable(lambda j: laws.Bernoulli(0.2 + 0.3 / (j + 1)), geometric(), simulated=20)
    Countable(Bernoulli, without a tail of prior 9.54e-07, 20 models)
    """

    def __init__(
        self,
        law: Callable[[np.ndarray], Law | Sequence[Law]],
        prior: InfinitePrior,
        simulated: int = 64,
    ) -> None:
        if not (callable(law) and isinstance(prior, InfinitePrior)):
            raise ValueError(
                "Countable needs a function from the models' numbers to their law, and an infinite "
                "prior such as cl.priors.geometric(). For a finite class, use Independent."
            )
        simulated = checks.whole("simulated", simulated, 1, MOST_MODELS)
        self._head, self.tail = prior.first(simulated), prior.mass_after(simulated)
        laws, weights = law(np.arange(simulated)), self._head.positive_weights
        if isinstance(laws, Law) and not laws.batch_shape:
            laws = laws.broadcast((simulated,))
        super().__init__(laws, weights / weights.sum())

    def _compute(self, name: str) -> Any:
        # A bound sees the weights of the whole class, and not those of its head scaled up.
        return self._head.log_weights if name == "log_prior" else super()._compute(name)

    @property
    def details(self) -> list[str]:
        return [self.law.name, f"without a tail of prior {self.tail:.3g}"]
