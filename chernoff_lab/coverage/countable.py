"""The judge of an infinite class, which allows for the models that are not simulated."""

from chernoff_lab.bounds import assume, binomial_tail, occam
from chernoff_lab.bounds.claim import Claim
from chernoff_lab.coverage.judge import Judge
from chernoff_lab.posteriors.rules import POINT_MASS, WORST_CASE
from chernoff_lab.worlds.countable import Countable


class CountableJudge(Judge):
    world: Countable

    def _check_scope(self, claim: Claim) -> None:
        bound = self.bound
        union = bound.recipe in (occam.recipe, binomial_tail.recipe) and not bound.learning
        if not (
            union and bound.kind == "high-probability" and self.rule in (WORST_CASE, POINT_MASS)
        ):
            raise assume.AssumptionError(
                f'Nothing limits how often the models left out break {bound} for "{self.rule}"; '
                "that is known for occam and binomial_tail at the worst posterior. Test it on "
                "a finite class, with cl.worlds.Independent."
            )
        assume.check(str(bound), [*map(assume.binding, claim.assumes)], *self.stated, self.delta)

    def _prepare(self) -> None:
        self.resolution = self.resolution._replace(unseen=self.delta * self.world.tail)

    @property
    def remarks(self) -> tuple[str, ...]:
        return (
            f"The upper limit includes {self.resolution.unseen:.3g}, δ times the prior of the "
            "models left out. They are taken to meet the bound's assumptions too.",
        )
