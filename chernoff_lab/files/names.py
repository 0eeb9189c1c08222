"""Matching the names in a prior with those of the models."""

from collections import Counter
from collections.abc import Sequence

from .table import preview


def counts_rows(names: Sequence[str]) -> bool:
    return names[0] in ("0", "1") and all(
        name == str(number) for number, name in enumerate(names, int(names[0]))
    )


def number_rows(own: Sequence[str], names: Sequence[str] | None) -> bool:
    """Whether labels are only row numbers, and so say nothing of which model is which."""
    return counts_rows(own) and set(own).isdisjoint(names or ())


def places_of(own: Sequence[str], wanted: Sequence[str], what: str = "prior") -> list[int]:
    """Where each wanted name is. Letter case counts only if it tells two models apart."""
    key = str.casefold if len({name.casefold() for name in wanted}) == len(set(wanted)) else str
    for whose, names in ((what, own), ("losses", wanted)):
        if repeated := [name for name, times in Counter(map(key, names)).items() if times > 1]:
            raise ValueError(
                f"Names repeat in the {whose}: {preview(repeated)}. Give each model its own."
            )
    places, known = {key(name): j for j, name in enumerate(own)}, set(map(key, wanted))
    faults = {
        "no entry for": [name for name in wanted if key(name) not in places],
        "an entry but no model for": [name for name in own if key(name) not in known],
    }
    if found := [f"{fault} {preview(names)}" for fault, names in faults.items() if names]:
        raise ValueError(
            f"The {what}'s names do not match the models': it has {' and '.join(found)}. "
            "Use the same names, or leave them out to match by position."
        )
    return [places[key(name)] for name in wanted]
