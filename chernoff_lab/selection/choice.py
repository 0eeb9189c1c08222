"""`select`: from a user's losses and prior to a model or a posterior, and its certificate."""

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from chernoff_lab.bounds import Bound, occam, seeger
from chernoff_lab.bounds.assume import unit_interval
from chernoff_lab.numerics import checks
from chernoff_lab.numerics.checks import checked_delta
from chernoff_lab.numerics.precision import Numbers
from chernoff_lab.posteriors.rules import MINIMISER, POINT_MASS, PRIOR, WORST_CASE, Rule, as_rule
from chernoff_lab.selection import infinite
from chernoff_lab.selection.certify import Certifier
from chernoff_lab.selection.result import Selection
from chernoff_lab.selection.sample import Sample
from chernoff_lab.selection.vetting import refuse_other_kinds
from chernoff_lab.worlds.priors import InfinitePrior, from_weights

if TYPE_CHECKING:
    import pandas as pd

_ALWAYS = ("independent examples from one distribution", "models and a prior fixed beforehand")


def select(
    losses: Any,
    bound: Bound = occam,
    delta: float = 0.05,
    *,
    prior: Any = None,
    posterior: Any = None,
    features: Mapping[str, Numbers] | None = None,
    eta: float = 0.0,
    most: int = 10_000,
) -> Selection:
    """Chooses the model or posterior with the least bound, and certifies its true risk.

    Args:
        losses: examples by models, as an array, a DataFrame or a file. For an infinite class, a
            function from j = 0, 1, 2, … to the losses of model j.
        bound: one that reads only the sample. Its assumptions must not be contradicted.
        prior: weights, a file of them, or one of `cl.priors`. It is uniform if None.
        posterior: "minimiser" by default, "point-mass" for the best single model, any other rule
            that `verify` takes and that sees only the sample, or weights of your own.
        eta: on an infinite class, settle for a score within this of the least.
        most: on an infinite class, examine no more models than this.

    >>> losses = np.random.default_rng(0).random((500, 3)) < [0.3, 0.2, 0.19]
    >>> chosen = select(losses, prior=[0.5, 0.499, 0.001])
    >>> print(chosen.model, f"{chosen.certificate:.3f}")
    1 0.237
    """
    refuse_other_kinds(bound)
    delta, eta = checked_delta(delta), float(checks.nonnegative("eta", eta))
    if not callable(losses):
        return _on_sample(Sample(losses, prior, features), bound, delta, posterior)
    single = posterior is None or (isinstance(posterior, str) and posterior == POINT_MASS.name)
    if not (isinstance(prior, InfinitePrior) and bound.recipe is occam.recipe and single):
        raise ValueError(
            "The search of an infinite class chooses one model by occam, under a prior such as "
            "cl.priors.geometric(). For anything else, pass the first models' losses as a matrix."
        )
    return _on_infinite_class(losses, prior, delta, eta, checks.whole("most", most, 1, 10**7))


def _on_infinite_class(
    losses: Callable[[int], Any], prior: InfinitePrior, delta: float, eta: float, most: int
) -> Selection:
    n, seen, risks, within = infinite.search(losses, prior, delta, eta, most)
    scores = seen.scores(risks, n, delta)
    best = int(scores.argmin())
    note = f"No later model can score {f'more than {within:.3g} ' * (within > 0)}less."
    if within > eta:
        note += f" The search ended at most={most:,}; the certificate holds all the same."
    return Selection(
        bound=str(occam),
        n=n,
        delta=delta,
        status="certificate",
        upper=float(scores[best]),
        posterior=np.eye(1, len(risks), best)[0],
        empirical_risk=float(risks[best]),
        kl=float(-seen.log_weights[best]),
        prior=seen,
        empirical_risks=risks,
        assumes=(unit_interval.needs, *_ALWAYS),
        notes=(note,),
        _scores=lambda: scores,
        within=within,
    )


def _rule(bound: Bound, posterior: Any) -> tuple[Rule, Rule | None]:
    """The posteriors for which the bound makes its claim, and the rule; None for given weights."""
    scope = as_rule(bound.posterior)
    if posterior is None:
        return scope, MINIMISER if scope is WORST_CASE else scope
    given = not (isinstance(posterior, str | Rule) or callable(posterior))
    rule = None if given else as_rule(posterior)
    if rule is WORST_CASE:
        raise ValueError('The worst posterior depends on the truth. Use "minimiser".')
    same = rule is scope or (isinstance(posterior, str) and rule and rule.name == scope.name)
    if scope not in (WORST_CASE, POINT_MASS) and not (same or posterior is bound.posterior):
        raise ValueError(
            f"{bound} makes its claim only for the posterior {scope}. Leave it at that."
        )
    return scope, rule


def _logits(weights: Any, sample: Sample) -> np.ndarray:
    try:
        logits = from_weights(weights).matched(sample.given.names, sample.count).log_weights
    except ValueError as error:
        raise ValueError(str(error).replace("prior", "posterior")) from None
    if (outside := (logits > -np.inf) & (sample.prior == 0)).any():
        raise ValueError(
            f"The posterior gives weight to model {outside.argmax()}, whose prior is 0, so its "
            "bound is infinite. Leave that model out."
        )
    return logits


def _on_sample(sample: Sample, bound: Bound, delta: float, posterior: Any) -> Selection:
    scope, rule = _rule(bound, posterior)
    certifier = Certifier(bound, rule or PRIOR, sample, delta)
    logits = certifier.choose() if rule else _logits(posterior, sample)
    upper, weights, empirical_risk, kl = certifier.evaluate(logits)
    if np.isnan(upper) or np.isnan(weights).any():
        raise ValueError(
            f"{bound} is NaN on these data, or the rule's weights are no distribution, so there is "
            "no certificate. Mend the formula, or choose another."
        )
    if scope is POINT_MASS and np.count_nonzero(weights) > 1:
        raise ValueError(f'{bound} makes its claim only for single models. Use "point-mass".')
    assumes = certifier.claim.assumes
    greatest = min((assumption.hint.losses[1] for assumption in assumes), default=np.inf)
    notes = {
        "This uses the sample's own CGF, which misses the losses that the sample missed. It is an "
        "estimate, and can be too low far more often than δ.": certifier.estimates,
        f"This is only as true as {bound}. Test that with verify and falsify.": not bound.built_in,
        f"This is vacuous: no risk exceeds {greatest:g}.": upper >= greatest,
    }
    return Selection(
        bound=str(bound),
        n=sample.n,
        delta=delta,
        status="estimate" if certifier.estimates else "certificate",
        upper=float(upper),
        posterior=weights,
        empirical_risk=float(empirical_risk),
        kl=float(kl),
        prior=sample.given,
        empirical_risks=sample.truth("empirical_risk"),
        assumes=(*(assumption.needs for assumption in assumes), *_ALWAYS),
        notes=(*sample.given.notes, *(note for note, applies in notes.items() if applies)),
        _scores=certifier.scores if scope in (WORST_CASE, POINT_MASS) else None,
    )


def guarantees(
    losses: Any,
    posterior: Any,
    delta: float = 0.05,
    *,
    prior: Any = None,
    bounds: Iterable[Bound] = (occam, seeger),
    features: Mapping[str, Numbers] | None = None,
) -> "pd.DataFrame":
    """One posterior under several bounds: by default, the averaged penalty and the kl form.

    Each row holds with probability 1 − δ by itself. To quote the least of k, pass δ/k.
    """
    import pandas as pd

    options = {"prior": prior, "posterior": posterior, "features": features}
    rows = [select(losses, bound, delta, **options).to_dict() for bound in bounds]
    frame = pd.DataFrame(rows, columns=["bound", "empirical_risk", "kl", "certificate", "estimate"])
    return frame.dropna(axis=1, how="all")
