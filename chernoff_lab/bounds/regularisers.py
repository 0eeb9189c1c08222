"""Two instances of Corollary 15 whose variance proxy is a familiar regulariser."""

from jax import Array

from chernoff_lab.bounds.claim import Claim, catalogued
from chernoff_lab.bounds.paper import bounded_cgf
from chernoff_lab.numerics import checks
from chernoff_lab.numerics.precision import Numbers
from chernoff_lab.worlds.models import Models


def _proxy(factor: Numbers, feature: str) -> Claim:
    def psi(models: Models, tilt: Array) -> Array:
        return factor * models.features[feature] * tilt**2 / 2

    return bounded_cgf.recipe(psi)


@catalogued("Casado et al. (2024), Corollary 15, with Hoeffding (1963)")
def parameter_norm(squared_gradient: float) -> Claim:
    """g ≤ √(2M E_ρ‖θ‖² B), if ‖∇_θ ℓ‖² ≤ M = `squared_gradient` and ℓ(0, x) is constant.

    The loss is then within √M‖θ‖ of a constant, so Λ ≤ M‖θ‖²λ²/2. That is all the bound needs, and
    it is what is checked. ‖θ‖² is the world's feature "squared_norm".
    """
    return _proxy(checks.nonnegative("squared_gradient", squared_gradient), "squared_norm")


@catalogued("Casado et al. (2024), Corollary 15")
def input_gradient(constant: float = 0.5) -> Claim:
    """g ≤ √(2C E_ρE‖∇ₓℓ‖² B), if Λ ≤ Cλ²E‖∇ₓℓ‖²/2 with C = `constant`.

    Gaussian inputs alone do not imply that, so it is checked; C = ½ is right for linear regression.
    E‖∇ₓℓ‖² is the world's feature "input_gradient".
    """
    return _proxy(checks.nonnegative("constant", constant), "input_gradient")
