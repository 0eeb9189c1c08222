"""Importance sampling: find where a bound fails, draw data there, and weigh it back."""

from chernoff_lab.coverage.tilted.aim import Aim, tilted_counter

__all__ = ["Aim", "tilted_counter"]
