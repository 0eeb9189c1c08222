"""Time and peak memory at ten times each workload's trials, models and n. Each has a new process.

python benchmarks/scaling.py
"""

import functools
import multiprocessing
import resource

from workloads import counting, inverting, seconds, world_of

TRIALS = {"gamma": 1_000_000, "lognormal": 10_000, "table": 100_000}


def measured(workload, trials=1, models=1, n=1):
    if workload == "inverse-rate":
        run = warm = inverting(50_000 * n, 256 * models)
    else:
        count = counting(world_of(workload, models), n=1000 * n)
        run, warm = (functools.partial(count, x) for x in (trials * TRIALS[workload], 1000))
    warm()
    return seconds(run), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for workload in [*TRIALS, "inverse-rate"]:
            usual, memory = pool.apply(measured, [workload])
            print(f"{workload}: {usual:.2f} s, {memory:.2f} GiB")
            for name in ["trials"] * (workload in TRIALS) + ["models", "n"]:
                time, memory = pool.apply(measured, [workload], {name: 10})
                print(
                    f"  10 × {name:<7}{time / usual:5.1f}× the time, {memory:.2f} GiB", flush=True
                )
