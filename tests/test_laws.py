"""One contract for every law, and reference values."""

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest
import reference
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats

from chernoff_lab import laws
from chernoff_lab.laws.interpolated import with_fast_cgf
from chernoff_lab.worlds import Independent

TABLE = np.random.default_rng(0).standard_t(5, 200) ** 2
FORMULA, QUADRATURE = 1e-9, 1e-7


def mixture_cgf(t):
    return mp.log(0.25 * mp.exp(t * 1.5 + t**2 / 2) + 0.75 * mp.exp(t * 1.5) / (1 + t) ** 2)


class Logistic(laws.Law):
    """A user's law."""

    mean: float

    def cgf(self, tilt):
        x = jnp.pi * jnp.where(jnp.abs(tilt) < 1, tilt, 0.5)
        safe = jnp.where(jnp.abs(x) < 1e-2, 1, x)
        value = jnp.where(jnp.abs(x) < 1e-2, x**2 / 6 + x**4 / 180, jnp.log(safe / jnp.sin(safe)))
        return jnp.where(jnp.abs(tilt) < 1, value, jnp.inf)

    def at_score(self, z):
        return self.mean + jax.scipy.special.log_ndtr(z) - jax.scipy.special.log_ndtr(-z)


CASES = {
    "gaussian": (lambda: laws.Gaussian(3, 2), lambda t: 2 * t**2, FORMULA),
    "laplace": (lambda: laws.Laplace(1, 1), lambda t: -mp.log(1 - t**2), FORMULA),
    "gamma": (lambda: laws.Gamma(2, 3), reference.gamma(2, 3), FORMULA),
    "gamma small": (lambda: laws.Gamma(0.01, 1e6), reference.gamma(0.01, 1e6), FORMULA),
    "poisson": (lambda: laws.Poisson(3), lambda t: 3 * (mp.expm1(-t) + t), FORMULA),
    "table": (lambda: laws.Empirical(TABLE), reference.atomic(TABLE, TABLE**0), FORMULA),
    "flipped": (
        lambda: laws.Discrete([5, 0, 1, 9], [0.2, 0.5, 0.3, 0]).affine(-2, 1e6),
        reference.atomic([-10, 0, -2], [0.2, 0.5, 0.3]),
        FORMULA,
    ),
    "mixture": (
        lambda: laws.Mixture([laws.Gaussian(), laws.Gamma(2)], [0.25, 0.75]),
        mixture_cgf,
        FORMULA,
    ),
    "own": (lambda: Logistic(2.0), lambda t: mp.log(mp.pi * t / mp.sin(mp.pi * t)), FORMULA),
    "scipy": (
        lambda: laws.from_scipy(stats.halfnorm()),
        lambda t: t * mp.sqrt(2 / mp.pi) + t * t / 2 + mp.log(mp.erfc(t / mp.sqrt(2))),
        QUADRATURE,
    ),
    **{
        f"bernoulli {p}": (
            lambda p=p: laws.Bernoulli(p),
            reference.atomic([0, 1], [1 - mp.mpf(p), p]),
            FORMULA,
        )
        for p in (1e-9, 0.3, 1 - 1e-9)
    },
    **{
        f"lognormal {s}": (lambda s=s: laws.LogNormal(0, s), reference.lognormal(s), QUADRATURE)
        for s in (1e-6, 1, 6)
    },
    **{
        f"pareto {a}": (lambda a=a: laws.Pareto(a), reference.pareto(a), QUADRATURE)
        for a in (1.002, 1.5, 2, 30)
    },
    **{
        f"weibull {k}": (lambda k=k: laws.Weibull(k), reference.weibull(k), QUADRATURE)
        for k in (0.5, 3, 100)
    },
    **{
        f"beta {ab}": (lambda ab=ab: laws.Beta(*ab), reference.beta(*ab), QUADRATURE)
        for ab in ((0.01, 0.01), (5, 0.01), (2, 5))
    },
}


@pytest.mark.parametrize("name", CASES)
def test_transforms_against_mpmath(name):
    make, cgf, tolerance = CASES[name]
    law = make()
    tilts = np.array([1e-14, 1e-10, 1e-7, 1e-3, 0.1, 1, 5, 30, 1e3, 1e6])
    tilts /= min(np.sqrt(law.variance), law.gap_range[1])
    if name in ("laplace", "own"):
        tilts[5:] = 1 - np.geomspace(0.5, 1e-4, 5)
    gaps, levels = np.transpose([reference.legendre_point(cgf, tilt) for tilt in tilts])
    values = np.array([float(cgf(mp.mpf(tilt))) for tilt in tilts])
    # A float cannot say how close a gap is to saturation, and there the rate depends on just that.
    inside, posed = levels >= 1e-15, (levels >= 1e-15) & (gaps < law.gap_range[1] * (1 - 1e-6))
    np.testing.assert_allclose(law.cgf(tilts)[inside], values[inside], tolerance)
    np.testing.assert_allclose(law.inverse_rate(abs(levels))[inside], gaps[inside], tolerance)
    np.testing.assert_allclose(law.rate(gaps)[posed], levels[posed], tolerance)
    if law.slow_cgf:
        fast = with_fast_cgf(law.broadcast((1,)))
        np.testing.assert_allclose(fast.cgf(tilts[:, None])[inside, 0], values[inside], tolerance)


@pytest.mark.parametrize(
    ("law", "cgfs", "inverse"),
    [
        (
            laws.LogNormal(0, 1),
            [2.2399095103399e-4, 0.68574887019982, 74.812565854305],
            0.5305496410,
        ),
        (laws.Pareto(1.5), [3.0347579142075e-3, 1.3378558448573, 96.445528065217], 1.1596773575),
    ],
)
def test_heavy_tailed_reference_values(law, cgfs, inverse):
    np.testing.assert_allclose(law.cgf([0.01, 1, 50]), cgfs, 1e-11)
    assert law.inverse_rate(0.05) == pytest.approx(inverse, rel=1e-9)
    assert law.cgf(-1e-9) == np.inf


def test_light_tailed_reference_values():
    found = laws.Exponential(1).inverse_rate([0.05, 1e-12])
    np.testing.assert_allclose(found, [0.28381054483066, 1.4142128957065e-6], 1e-12)
    assert laws.Laplace(0, 1).inverse_rate(0.05) == pytest.approx(0.4526825431, rel=1e-9)


def test_negative_tilts_describe_the_upper_tail():
    assert laws.Beta(2, 5).cgf(-7.0) == pytest.approx(float(reference.beta(2, 5)(-7)), rel=1e-9)
    assert laws.Weibull(1).cgf(-0.5) == pytest.approx(laws.Exponential().cgf(-0.5), rel=1e-9)
    fast = with_fast_cgf(laws.Empirical(TABLE[:, None]))
    assert fast.cgf(-40.0)[0] == pytest.approx(
        float(reference.atomic(TABLE, TABLE**0)(-40)), rel=1e-12
    )


def test_saturation():
    law = laws.Discrete([1.0, 2.0, 4.0], [0.25, 0.5, 0.25])
    assert law.inverse_rate([2.0, 1e9, np.inf]) == pytest.approx(1.25, rel=1e-14)
    assert law.rate([1.25, 1.2501, -1.0]) == pytest.approx([np.log(4), np.inf, 0])
    assert laws.Gamma(2, 3).rate([6.0, 7.0]).tolist() == [np.inf, np.inf]
    assert laws.Poisson(3).rate(3.0) == pytest.approx(3)
    constant = laws.Empirical([0.1] * 7)
    assert (constant.mean, constant.inverse_rate(1.0), constant.rate(1e-9)) == (0.1, 0, np.inf)


@pytest.mark.parametrize(
    ("make", "cgf"),
    [
        (lambda x: laws.Gamma(x, 3.0), lambda x: reference.gamma(x, 3)),
        (lambda x: laws.Bernoulli(x / 4), lambda x: reference.atomic([0, 1], [1 - x / 4, x / 4])),
        (
            lambda x: laws.Empirical(jnp.array([0, 1, x])),
            lambda x: reference.atomic([0, 1, x], [1] * 3),
        ),
        (lambda x: laws.LogNormal(0.0, x), reference.lognormal),
        (laws.Pareto, reference.pareto),
        (laws.Weibull, reference.weibull),
        (lambda x: laws.Beta(x, 2.0), lambda x: reference.beta(x, 2)),
    ],
)
def test_gradients_under_jit_and_vmap(make, cgf):
    """By the envelope theorem they are 1/λ and ∂Λ/λ, at the optimal tilt λ."""
    tilts, x, step = np.array([0.01, 2.0]), mp.mpf(1.5), mp.mpf("1e-15")
    levels = np.array([reference.legendre_point(cgf(x), tilt)[1] for tilt in tilts])
    slopes = [float((cgf(x + step)(t) - cgf(x - step)(t)) / (2 * step)) for t in map(mp.mpf, tilts)]
    gradient = jax.grad(lambda x, level: make(x).inverse_rate(level), (0, 1))
    with jax.enable_x64(True):
        found = jax.jit(jax.vmap(gradient, (None, 0)))(1.5, levels)
    np.testing.assert_allclose(found, [slopes / tilts, 1 / tilts], 1e-7)


@pytest.mark.parametrize("name", ["gamma", "table", "lognormal 1", "mixture"])
def test_laws_follow_a_callers_single_precision(name):
    law = CASES[name][0]()
    value, draws = jax.jit(lambda s, key: (law.inverse_rate(s), law.sample(key, 5)))(
        0.05, jax.random.key(0)
    )
    assert value.dtype == draws.dtype == jnp.float32
    assert value == pytest.approx(law.inverse_rate(0.05), rel=1e-4)


def test_the_gradient_of_a_cgf_at_a_certain_coin():
    slope = jax.grad(lambda p: laws.Bernoulli(p).cgf(1.0))
    assert (slope(0.0), slope(1.0)) == pytest.approx((1 / np.e, 2 - np.e), rel=1e-5)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (lambda t: t**2 / 18, "contradicts itself"),
        (lambda t: 2 * t + t**2 / 2, "contradicts itself"),
        (lambda t: t**3 / (2 * t), "singular"),
    ],
)
def test_a_world_refuses_a_law_whose_cgf_is_not_that_of_its_draws(formula, message):
    class Slip(laws.Law):
        mean: float

        def cgf(self, tilt):
            return formula(tilt)

        def at_score(self, z):
            return self.mean + z

    with pytest.raises(ValueError, match=message):
        Independent([laws.Gamma(1), Slip(2.0).affine(2.0)])


def test_samples_are_differentiable_in_the_parameters():
    slope = jax.grad(lambda shape: laws.Gamma(shape, 2.0).sample(0, 100_000).mean())(3.0)
    assert slope == pytest.approx(2, rel=0.01)


@pytest.mark.parametrize("p", [1e-6, 0.2, 0.5, 0.9, 1 - 1e-6])
def test_proxies_of_a_coin_by_formula_and_by_search(p):
    both = 0.25 if p == 0.5 else (2 * p - 1) / (2 * np.log(p / (1 - p)))
    for law in (laws.Bernoulli(p), laws.Discrete([0, 1], [1 - p, p])):
        assert law.variance_proxy == pytest.approx(both, rel=1e-9)
        assert law.lower_variance_proxy == pytest.approx(both if p > 0.5 else p * (1 - p), rel=1e-9)


def test_proxies_of_other_laws():
    cgf = reference.beta(5, 1)
    peak = optimize.minimize_scalar(lambda t: -float(2 * cgf(mp.mpf(t)) / t**2), bounds=(1, 50))
    assert laws.Beta(5, 1).lower_variance_proxy == pytest.approx(-peak.fun, rel=1e-7)
    for law, lower, both in [
        (laws.Gamma(2, 3), 18, np.inf),
        (laws.Gamma(2, 3).affine(-1), np.inf, np.inf),
        (laws.Laplace(), np.inf, np.inf),
        (laws.Pareto(1.5), np.inf, np.inf),
        (laws.Mixture([laws.Gaussian(0, 1), laws.Gaussian(0, 2)], [0.9, 0.1]), 4, 4),
        (laws.Mixture([laws.Gaussian(0, 1), laws.Laplace()], [0.9, 0.1]), np.inf, np.inf),
    ]:
        assert (law.lower_variance_proxy, law.variance_proxy) == pytest.approx((lower, both))


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 10**6), st.floats(-6, 6), st.floats(-12, 0))
def test_the_rate_undoes_the_inverse_rate_on_any_table(seed, scale, level):
    table = 10**scale * np.random.default_rng(seed).lognormal(0, 2, (20, 3))
    law = laws.Empirical(table)
    gaps = law.inverse_rate(10**level)
    np.testing.assert_allclose(law.rate(gaps), 10**level, 1e-8)
    assert np.all(gaps <= np.sqrt(2 * (table**2).mean(0) * 10**level))


def test_a_large_single_precision_table_is_summed_in_double():
    table = np.random.default_rng(0).exponential(size=(70_001, 5)).astype(np.float32)
    wide = table.astype(float)
    expected = np.log(np.exp(0.7 * (wide.mean(0) - wide)).mean(0))
    np.testing.assert_allclose(laws.Empirical(jnp.asarray(table)).cgf(0.7), expected, 1e-12)


def test_scipy_families_keep_their_meaning():
    for frozen in (
        stats.gamma(2, loc=1, scale=3),
        stats.uniform(2, 5),
        stats.chi2(df=3),
        stats.binom(9, 0.3),
        stats.lomax(4),
    ):
        law = laws.from_scipy(frozen)
        assert (law.mean, law.variance) == pytest.approx(frozen.stats())
    geometric = laws.from_scipy(stats.geom(0.3))
    assert geometric.cgf(-0.2) == pytest.approx(
        np.log(0.3 / (np.exp(-0.2) - 0.7)) - 0.2 / 0.3, rel=1e-9
    )
    assert geometric.cgf(-0.36) == geometric.variance_proxy == np.inf
    assert laws.from_scipy(stats.t(5)).cgf(1e-6) == np.inf
    assert laws.from_scipy(stats.logistic()).cgf(0.5) == pytest.approx(np.log(np.pi / 2), rel=1e-7)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: laws.Pareto(1.0), "no mean"),
        (lambda: laws.Gamma([1, -2]), "shape must be positive and finite, got -2 at index 1"),
        (lambda: laws.Gaussian([1, 2], [1, 2, 3]), "broadcast"),
        (lambda: laws.Bernoulli(1.2), r"p must be in \[0, 1\]"),
        (lambda: laws.Discrete([0, 1], [0.5, 0.6]), "sum to 1"),
        (lambda: laws.Empirical([[0, 1], [np.nan, 2]]), "got nan at index 1, 0"),
        (lambda: laws.Gaussian(0, [1, 2]).cgf([1, 2, 3]), "None"),
        (lambda: laws.Empirical([]), "shape"),
        (lambda: laws.Empirical("losses.csv"), "read_losses"),
        (lambda: laws.from_scipy(stats.cauchy()), "no risk"),
        (lambda: laws.from_scipy(stats.gamma), "frozen"),
    ],
)
def test_bad_parameters(make, message):
    with pytest.raises(ValueError, match=message):
        make()
