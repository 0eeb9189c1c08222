"""Compiled programs, keyed by what they compute.

`jit` keys on a function's identity, so it would go on using a global that the user has since
changed, and would compile an equal bound afresh. Here the caller supplies the key.
"""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any

import jax
import numpy as np

from chernoff_lab.numerics.precision import compiled, float64

_MOST_PROGRAMS = 256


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
        slot = _slots[key] = _slots.pop(key, None) or _Slot()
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
