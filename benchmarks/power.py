"""How many false bounds `falsify` refutes within 30 s, and whether the catalogue survives.

python benchmarks/power.py [--true] [--seed 0] [NAME ...]

Each bound gets a new process and no hint, so its time includes all compilation.
"""

import argparse
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import false_bounds

import chernoff_lab as cl

SECONDS = 30


def false():
    controls = [refutation.control for refutation in cl.controls.refutations()]
    return {bound.name: bound for bound in [*controls, *false_bounds.WITNESSES]}


def psi(tilt):
    return tilt**2 / 2


def true():
    arguments = {
        "tilt": 0.5,
        "c": 0.5,
        "mu": 0.5,
        "m": lambda n: n / 2,
        "variance": 0.25,
        "scale": 0.3,
        "tilts": (0.25, 0.5, 1),
        "psi": psi,
        "F": lambda risk, empirical: 2 * (risk - empirical) ** 2,
    }
    catalogue = [getattr(cl.bounds, name) for name in cl.bounds.__all__]
    return {
        bound.name: bound(
            **{
                p.name: arguments[p.name]
                for p in bound.signature.parameters.values()
                if p.default is p.empty
            }
        )
        for bound in [*catalogue, false_bounds.betting]
        if isinstance(bound, cl.Bound) and bound.name not in NEED_FEATURES
    }


NEED_FEATURES = ("parameter_norm", "input_gradient")


def attempt(name, seed):
    outcome = cl.falsify((false() | true())[name], SECONDS, seed)
    found = outcome.counterexample or outcome.closest
    where = f"{found.world}, n = {found.n}, δ = {found.delta:g}" if found else outcome.reason
    if outcome.closest:
        where = f"ratio {found.ratio:.3g} in {where}"
    effort = f"{outcome.seconds:5.1f} s {outcome.candidates:6,}"
    print(f"{name:<48}{outcome.verdict:<10}{effort}  {where}", flush=True)
    return outcome.verdict, outcome.seconds


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="*")
    parser.add_argument("--true", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    names = options.names or list(true() if options.true else false())
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        results = list(pool.map(attempt, names, [options.seed] * len(names)))
    if options.true:
        print(f"{sum(verdict == 'survived' for verdict, _ in results)} of {len(names)} survived")
    else:
        quick = sum(verdict == "refuted" and seconds <= SECONDS for verdict, seconds in results)
        print(f"{quick} of {len(names)} refuted within {SECONDS} s")


if __name__ == "__main__":
    main()
