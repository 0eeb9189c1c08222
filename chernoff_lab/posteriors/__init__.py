"""Rules that choose the posterior on each dataset."""

from chernoff_lab.posteriors.rules import Rule, gibbs, theorem_16

__all__ = ["Rule", "gibbs", "theorem_16"]
