"""CGFs and their transforms in 60-digit arithmetic, written apart from the lab."""

import mpmath as mp

mp.mp.dps = 60
M = mp.mpf


def atomic(values, probabilities):
    values, total = [M(v) for v in values], mp.fsum(map(M, probabilities))
    pairs = [(v, M(p) / total) for v, p in zip(values, probabilities, strict=True)]
    mean = mp.fsum(v * p for v, p in pairs)
    return lambda t: mp.log(mp.fsum(p * mp.exp(t * (mean - v)) for v, p in pairs))


def gamma(shape, scale):
    return lambda t: M(shape) * (t * M(scale) - mp.log1p(t * M(scale)))


def pareto(alpha):
    alpha = M(alpha)
    return lambda t: t * alpha / (alpha - 1) + mp.log(alpha * mp.expint(alpha + 1, t))


def beta(a, b):
    a, b = M(a), M(b)
    return lambda t: t * a / (a + b) + mp.log(mp.hyp1f1(a, a + b, -t, maxterms=10**6))


def _trapezoid(exponent, low, high, step):
    """Geometrically convergent for these entire integrands."""
    return step * mp.fsum(mp.exp(exponent(x)) for x in mp.arange(low, high, step))


def lognormal(sigma):
    sigma = M(sigma)

    def cgf(t):
        shift = mp.lambertw(t * sigma**2).real
        peak, step = -shift / sigma, min(0.4 / mp.sqrt(1 + shift), 0.1 / sigma)
        mass = _trapezoid(lambda z: -z * z / 2 - t * mp.exp(sigma * z), peak - 14, peak + 14, step)
        return t * mp.exp(sigma**2 / 2) + mp.log(mass / mp.sqrt(2 * mp.pi))

    return cgf


def weibull(shape):
    shape = M(shape)

    def cgf(t):
        low = -90 - shape * mp.log(max(t, 1))
        step = min(shape, 1) / 9
        mass = _trapezoid(lambda u: u - mp.exp(u) - t * mp.exp(u / shape), low, 6, step)
        return t * mp.gamma(1 + 1 / shape) + mp.log(mass)

    return cgf


def legendre_point(cgf, tilt):
    """The gap and the level at which `tilt` is optimal: the transform without any root finding."""
    tilt = M(tilt)
    step = tilt * M("1e-12")
    above, below = cgf(tilt + step), cgf(tilt - step)
    gap = (above - below) / (2 * step)
    return float(gap), float(tilt * gap - (above + below) / 2)
