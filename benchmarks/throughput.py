"""Times the lab beside the scripts in baselines.py, in one run, after compilation.

python benchmarks/throughput.py [WORKLOAD ...]
"""

import importlib.util
import sys
import time

import baselines  # first, since it limits OpenBLAS to one thread before NumPy loads
import jax
import jax.numpy as jnp
import numpy as np

import chernoff_lab as cl

SECONDS = 2.0


def lab_job(workload):
    if workload == "inverse-rate":
        losses = jnp.asarray(baselines.loss_table(50_000), jnp.float32)
        return lambda: cl.laws.Empirical(losses).inverse_rate(baselines.INVERSE_LEVEL), 256
    if workload == "table":
        world = cl.worlds.LossTable(baselines.loss_table())
    elif workload == "gamma":
        world = cl.worlds.Independent(cl.laws.Gamma(baselines.GAMMA_SHAPE, baselines.GAMMA_SCALES))
    else:
        world = cl.worlds.Independent(cl.laws.LogNormal(0.0, baselines.LOGNORMAL_SIGMAS))

    def run(trials):
        bound = cl.bounds.pac_bayes_chernoff
        return cl.verify(bound, world, baselines.N, baselines.DELTA, trials, method="direct")

    run(1000)
    trials = 1000
    while (elapsed := seconds(lambda: run(trials))) < SECONDS / 4:  # noqa: B023
        trials *= 4
    trials = int(trials * SECONDS / elapsed)
    return lambda: run(trials), trials


def seconds(run):
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def main(workloads):
    gpu = jax.default_backend() == "gpu"
    peers = {"jax": baselines.jax_job}
    if not gpu:
        peers["numpy"] = baselines.numpy_job
    elif importlib.util.find_spec("torch"):
        peers["torch"] = baselines.torch_job
    print(f"jax {jax.__version__}, numpy {np.__version__}, {jax.devices()[0].device_kind}")
    print(f"{'per second':<14}" + "".join(f"{name:>12}" for name in [*peers, "lab", "ratio"]))
    for workload in workloads:
        rates = [baselines.per_second(*job(workload)) for job in peers.values()]
        run, items = lab_job(workload)
        lab = baselines.per_second(run, items)
        figures = "".join(f"{rate:>12,.0f}" for rate in [*rates, lab])
        print(f"{workload:<14}{figures}{lab / max(rates):>11.1f}×", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or ["gamma", "lognormal", "table", "inverse-rate"])
