"""Laws and bounds as they are written on the command line: `Gamma(2, [1, 2])`, `file.py:name`.

The text is parsed, never evaluated.
"""

import ast
import difflib
import re
import runpy
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from chernoff_lab import bounds, laws
from chernoff_lab.bounds import Bound, controls
from chernoff_lab.laws import Law
from chernoff_lab.worlds.world import MOST_MODELS

CATALOGUE = {
    name: item for name in bounds.__all__ if isinstance(item := getattr(bounds, name), Bound)
}
CONTROLS = {
    name: item for name in controls.__all__ if isinstance(item := getattr(controls, name), Bound)
}
LAWS = {name: getattr(laws, name) for name in laws.__all__ if name not in ("Law", "from_scipy")}


def _find(kind: str, name: str, known: Mapping[str, Any]) -> Any:
    simple = {key.lower().replace("_", ""): key for key in known}
    wanted = name.lower().replace("_", "")
    if wanted not in simple:
        close = difflib.get_close_matches(wanted, simple, 1)
        hint = f"Did you mean {simple[close[0]]}?" if close else f"Choose from: {', '.join(known)}."
        raise ValueError(f"There is no {kind} called {name!r}. {hint}")
    return known[simple[wanted]]


def _spaced(function: Any) -> Any:
    def values(start: float, stop: float, count: int) -> np.ndarray:
        if not 1 <= count <= MOST_MODELS:
            raise ValueError(f"A world holds 1 to {MOST_MODELS:,} models, got {count}.")
        return function(start, stop, int(count))

    return values


def _value(node: ast.expr) -> Any:
    match node:
        case ast.List(items) | ast.Tuple(items):
            return [_value(item) for item in items]
        case ast.BinOp(left, ast.Div(), right):
            return _value(left) / _value(right)
        case ast.Call():
            makers = {"linspace": _spaced(np.linspace), "geomspace": _spaced(np.geomspace)}
            return _call(node, "law or range", LAWS | makers)
    return ast.literal_eval(node)


def _call(node: ast.expr, kind: str, known: Mapping[str, Any]) -> Any:
    match node:
        case ast.Name(name):
            return _find(kind, name, known)()
        case ast.Call(ast.Name(name), values, named):
            keywords = {str(keyword.arg): _value(keyword.value) for keyword in named}
            return _find(kind, name, known)(*map(_value, values), **keywords)
    raise SyntaxError


def _read(text: str, build: Any, example: str) -> Any:
    try:
        return build(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, TypeError, ArithmeticError) as error:
        reason = f" ({error})" if not isinstance(error, SyntaxError) else ""
        raise ValueError(f"Cannot read {text!r}{reason}. Write it like {example}.") from None
    except ValueError as error:
        if not str(error).startswith("malformed node"):
            raise
        raise ValueError(
            f"Cannot read {text!r}: arguments must be numbers, as in {example}."
        ) from None


def parse_law(text: str) -> Law:
    return _read(text, lambda node: _call(node, "law", LAWS), "'Gamma(2, [0.5, 1])'")


def parse_numbers(text: str) -> np.ndarray:
    return np.atleast_1d(_read(text, lambda node: np.array(_value(node), float), "0.5,0.25,0.25"))


def _bounds_in(path: Path) -> dict[str, Bound]:
    if not path.is_file():
        raise ValueError(f"There is no file {str(path)!r}.")
    sys.path.insert(0, str(path.resolve().parent))  # as if it had been run as a script
    try:
        names = runpy.run_path(str(path))
    except (Exception, SystemExit) as error:
        raise ValueError(f"Running {path} raised {type(error).__name__}: {error}") from None
    found = {name: item for name, item in names.items() if isinstance(item, Bound)}
    if not found:
        raise ValueError(f"{path} defines no bound. Put @cl.bound above your function.")
    return found


def parse_bound(text: str) -> Bound:
    known, kind = CATALOGUE | CONTROLS, "bound"
    if match := re.fullmatch(r"(.*\.py)(?::(.*))?", text):
        known, kind = _bounds_in(Path(match[1])), f"bound in {match[1]}"
        if not match[2]:
            raise ValueError(f"Name a bound in the file, as in {match[1]}:{next(iter(known))}.")
        text = match[2]
    name, bracket, rest = text.partition("(")
    text = name.replace("-", "_") + bracket + rest
    return _read(text, lambda node: _call(node, kind, known), "'fixed_tilt(0.25)' or file.py:name")
