"""Time to a 5% standard error on a rare failure of Theorem 8, after compilation.

The models are independent Gaussians, with n = 10,000 and delta = 0.05. The rivals are direct
counting by the lab itself, and OpenTURNS's subset sampling (the `benchmark` extra). Both are
timed on a run of fixed size and scaled to 5%, since the error falls as the root of the work.

    python benchmarks/rare_events.py
"""

import statistics
import time

import numpy as np
import openturns as ot

import chernoff_lab as cl

N, DELTA, PRECISION = 10_000, 0.05, 0.05


def timed(run):
    start = time.perf_counter()
    result = run()
    return time.perf_counter() - start, result


def lab(world, **options):
    return cl.verify(cl.bounds.pac_bayes_chernoff, world, N, DELTA, **options)


def subset_sampling(count, seed, samples=20_000):
    """The limit state is the worst posterior's exponent, as a function of the standardised gaps."""

    def exponent(scores):
        scores = np.asarray(scores, np.float32)
        peak = scores.max(1, keepdims=True).clip(0)
        # The best tilt is within a few percent of the best model's own.
        totals = [np.exp((N - 1) / N * t * (scores - t / 2)).mean(1) for t in (peak, 0.97 * peak)]
        return np.log(np.maximum(*totals), dtype=float)[:, None] + 1e-6 * scores[:, :1]

    if count == 1:
        function = ot.SymbolicFunction(["z"], [f"{(N - 1) / N} * z * abs(z) / 2"])
    else:
        function = ot.PythonFunction(count, 1, func_sample=exponent)
    ot.RandomGenerator.SetSeed(seed)
    output = ot.CompositeRandomVector(function, ot.RandomVector(ot.Normal(count)))
    algorithm = ot.SubsetSampling(ot.ThresholdEvent(output, ot.Greater(), np.log(N / DELTA)))
    algorithm.setBlockSize(2000)
    algorithm.setMaximumOuterSampling(samples // 2000)
    algorithm.run()
    result = algorithm.getResult()
    return result.getProbabilityEstimate(), result.getCoefficientOfVariation()


def main():
    print(f"{'models':>6} {'method':<18}{'estimate':>10}{'seconds':>10}{'ratio':>9}")
    for count in (1, 64):
        world = cl.worlds.Independent(cl.laws.Gaussian(0, np.ones(count)))

        def tilted(seed, world=world):
            return lab(world, method="tilted", precision=PRECISION, seed=seed).probability

        tilted(0)
        runs = [timed(lambda seed=seed: tilted(seed)) for seed in range(1, 10)]
        rows = {"tilted": tuple(map(statistics.median, zip(*runs, strict=True)))}

        trials = 2 * 10**8 // count
        lab(world, method="direct", trials=1000)
        seconds, _ = timed(lambda w=world, t=trials: lab(w, method="direct", trials=t))
        probability = rows["tilted"][1]
        rows["direct counting"] = (seconds / (trials * probability * PRECISION**2), np.nan)

        runs = [timed(lambda c=count, seed=seed: subset_sampling(c, seed)) for seed in range(3)]
        runs = [(seconds * (error / PRECISION) ** 2, p) for seconds, (p, error) in runs]
        rows["subset sampling"] = tuple(map(statistics.median, zip(*runs, strict=True)))
        for name, (seconds, estimate) in rows.items():
            ratio = seconds / rows["tilted"][0]
            print(
                f"{count:>6} {name:<18}{estimate:>10.2e}{seconds:>10.3f}{ratio:>8.1f}×", flush=True
            )


if __name__ == "__main__":
    main()
