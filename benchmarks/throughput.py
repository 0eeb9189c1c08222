"""Times the lab beside the scripts in baselines.py, in one run, after compilation.

python benchmarks/throughput.py [WORKLOAD ...]
"""

import importlib.util
import sys

import baselines  # first, since it limits OpenBLAS to one thread before NumPy loads
import jax
import numpy as np
from hardware import LIMITS
from workloads import COROLLARY_15, counting, inverting, seconds, world_of

SECONDS = 2.0


def trials_per_second(run):
    run(1000)
    trials = 1000
    while (elapsed := seconds(run, trials)) < SECONDS / 4:
        trials *= 4
    trials = int(trials * SECONDS / elapsed)
    return baselines.per_second(lambda: run(trials), trials)


def lab_rates(workload):
    if workload == "inverse-rate":
        yield workload, baselines.per_second(inverting(), 256)
        return
    world = world_of(workload)
    yield workload, trials_per_second(counting(world))
    for name, bound in COROLLARY_15.items() if workload == "gamma" else ():
        yield f"  Corollary 15, {name}", trials_per_second(counting(world, bound))


def main(workloads):
    gpu = jax.default_backend() == "gpu"
    peers = {"jax": baselines.jax_job}
    if not gpu:
        peers["numpy"] = baselines.numpy_job
    elif importlib.util.find_spec("torch"):
        peers["torch"] = baselines.torch_job
    print(f"jax {jax.__version__}, numpy {np.__version__}, {jax.devices()[0].device_kind}")
    columns = [*peers, "lab", "limit", "lab/script", "lab/limit"]
    print(f"{'per second':<26}" + "".join(f"{name:>13}" for name in columns))
    for workload in workloads:
        limit = LIMITS[workload]()
        scripts = [baselines.per_second(*job(workload)) for job in peers.values()]
        for name, lab in lab_rates(workload):
            figures = "".join(f"{rate:>13,.0f}" for rate in [*scripts, lab, limit])
            print(
                f"{name:<26}{figures}{lab / max(scripts):>12.2f}×{lab / limit:>13.0%}", flush=True
            )


if __name__ == "__main__":
    main(sys.argv[1:] or [*LIMITS])
