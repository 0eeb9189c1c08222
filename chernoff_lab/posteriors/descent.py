"""L-BFGS from optax, arranged for many problems at once.

Under `vmap` a line search makes every problem wait for the slowest. Here each step evaluates the
objective once, and a step that fails is shortened on the next turn.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

_MEMORY = 6


class _State(NamedTuple):
    place: Array
    value: Array
    gradient: Array
    move: Array
    memory: Any


def descend(
    objective: Callable[[Array], Array], start: Array, steps: Any, tolerance: Any, reach: Any
) -> tuple[Array, Array]:
    """A local minimum near `start`, and its value, which is +∞ if it was nowhere finite.

    The first step is `reach` long, and the search ends when a step is below `tolerance`.
    """
    import optax

    solver = optax.scale_by_lbfgs(_MEMORY)
    blank = solver.init(start)

    def step(loop: tuple[Array, _State]) -> tuple[Array, _State]:
        turn, old = loop
        place = old.place - old.move
        value, gradient = jax.value_and_grad(objective)(place)
        gradient = jnp.nan_to_num(gradient, posinf=0, neginf=0)
        slope, length = jnp.linalg.norm(gradient), jnp.linalg.norm(old.move)
        # Near the minimum values differ only by rounding, and the gradient still tells.
        level = value <= old.value + 1e-15 * jnp.abs(old.value)
        better = (value < old.value) | level & (slope < jnp.linalg.norm(old.gradient))
        # Where the objective bends the wrong way, forget the past and lengthen the step.
        convex = old.move @ (old.gradient - gradient) > 0
        memory = jax.tree.map(lambda a, b: jnp.where(convex, a, b), old.memory, blank)
        move, memory = solver.update(gradient, memory, place)
        longest = jnp.where(turn == 0, reach, 4 * length)
        size = jnp.linalg.norm(move) + 1e-300
        move *= jnp.where(convex, jnp.minimum(4 * longest / size, 1), longest / size)
        moved = _State(place, value, gradient, move, memory)
        stayed = old._replace(move=old.move / 4)
        return turn + 1, jax.tree.map(lambda a, b: jnp.where(better, a, b), moved, stayed)

    def going(loop: tuple[Array, _State]) -> Array:
        return (loop[0] == 0) | (loop[0] < steps) & (jnp.linalg.norm(loop[1].move) > tolerance)

    first = _State(start, jnp.array(jnp.inf), 0 * start, 0 * start, blank)
    end = jax.lax.while_loop(going, step, (jnp.array(0), first))[1]
    return end.place, end.value
