"""Importance sampling: find where a bound fails, draw data there, and weigh it back."""

from chernoff_lab.coverage.tilted.aim import Aim

__all__ = ["Aim"]
