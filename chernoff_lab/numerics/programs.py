"""Compiled programs, keyed by what they compute.

`jit` keys on a function's identity, so it would go on using a global that the user has since
changed, and would compile an equal bound afresh. Here the caller supplies the key.
"""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np

from chernoff_lab.numerics.precision import compiled, float64, to_numpy

_MOST_PROGRAMS = 64
"""Each takes hundreds of memory mappings, and Linux allows a process about 65,000."""


class _Slot:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.program: Any = None


_slots: OrderedDict[Hashable, _Slot] = OrderedDict()
_lock = threading.Lock()


def program(key: Hashable, function: Callable[..., Any], *example: Any) -> Callable[..., Any]:
    """`function`, compiled in float64 for arguments shaped like `example`, at most once a key."""
    leaves, structure = jax.tree.flatten(example)
    key = (key, structure, *((np.shape(leaf), str(leaf.dtype)) for leaf in leaves))
    with _lock:
        slot = _slots[key] = _slots.pop(key, _Slot())
        if len(_slots) > _MOST_PROGRAMS:
            _slots.popitem(last=False)
    with slot.lock, float64():
        if slot.program is None:
            slot.program = (
                compiled(lambda *arguments: function(*arguments)).lower(*example).compile()
            )

    def run(*arguments: Any) -> Any:
        with float64():
            return slot.program(*arguments)

    return run


@contextmanager
def traceable() -> Iterator[None]:
    try:
        yield
    except jax.errors.JAXTypeError as error:
        raise ValueError(
            "This function is compiled, so it must be written with jax.numpy: use jnp.exp for "
            "np.exp or math.exp, and jnp.where for `if`."
        ) from error


def evaluate(function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls a closure in float64, for NumPy. It is traced afresh, but compiled only if new."""
    with float64():
        with traceable():
            traced, shapes = jax.make_jaxpr(function, return_shape=True)(*arguments)
        inputs = jax.device_put((traced.consts, jax.tree.leaves(arguments)))

        def hoisted(constants: list[Any], leaves: list[Any]) -> list[Any]:
            return jax.core.eval_jaxpr(traced.jaxpr, constants, *leaves)

        text = jax.jit(hoisted, keep_unused=True).lower(*inputs).as_text()
    outputs = program(hashlib.sha256(text.encode()).digest(), hoisted, *inputs)(*inputs)
    return jax.tree.unflatten(jax.tree.structure(shapes), to_numpy(outputs))
