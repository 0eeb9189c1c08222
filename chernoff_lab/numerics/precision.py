"""Where a computation runs: in float64 when called with values, in place when traced."""

import enum
import functools
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

Numbers: TypeAlias = Any
"""A Python number, a NumPy array or a JAX array, traced or not."""


@contextmanager
def float64() -> Iterator[None]:
    """Compute now and in float64, even inside a caller's `jit`. Holds for this thread only."""
    with jax.core.eval_context(), jax.enable_x64(True):
        yield


FEW_MODELS = 32
"""Up to this many, a run usually spends longer compiling than computing."""


class Effort(enum.IntEnum):
    """How hard a CPU's compiler works."""

    LEAST = 0
    """It compiles in a quarter of the time, and runs about ten times slower."""
    LESS = 1
    """In half the time, and twice as slow."""
    FULL = 2


def tuned(function: Callable[..., Any], effort: Effort = Effort.FULL, **options: Any) -> Any:
    """`jax.jit`, for functions that are called from the host and never from a trace."""
    flags: dict[str, Any] = {}
    if jax.default_backend() == "cpu":
        flags["xla_cpu_prefer_vector_width"] = 512  # or XLA uses half of an AVX-512 register
        if "xla_backend_optimization_level" not in os.environ.get("XLA_FLAGS", ""):
            flags["xla_backend_optimization_level"] = min(int(effort), 1)  # more gains nothing
        if effort < Effort.FULL and jax.__version_info__ < (0, 11):  # which has no such option
            flags["xla_cpu_use_fusion_emitters"] = False
    return jax.jit(function, compiler_options=flags, **options)


def compiled(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """`tuned` on first use, so that importing starts no device."""
    jitted = functools.cache(lambda: tuned(function, **options))
    return lambda *arguments: jitted()(*arguments)


def is_traced(*values: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values))


def real(value: Numbers) -> Numbers:
    """A float64 NumPy array, or a floating tracer in the caller's precision."""
    if is_traced(value):
        array = jnp.asarray(value)
        return array if jnp.issubdtype(array.dtype, jnp.floating) else array.astype(float)
    return np.array(value, np.float64)[()]


def to_numpy(tree: Any) -> Any:
    """Every array of a result as NumPy, and a single number as a scalar."""
    return jax.tree.map(lambda array: np.array(array)[()], tree)


def portable(function: Callable[..., Any], effort: Effort = Effort.FULL) -> Callable[..., Any]:
    """Run `function` compiled, in float64 and returning NumPy, unless an argument is traced."""
    on_host = compiled(function, effort=effort)

    @functools.wraps(function)
    def wrapper(*arguments: Any) -> Any:
        if is_traced(arguments):
            return function(*jax.tree.map(jnp.asarray, arguments))
        with float64():
            return to_numpy(on_host(*arguments))

    return wrapper
