"""Rules that choose the posterior on each dataset."""

from chernoff_lab.posteriors.rules import Rule, gibbs

__all__ = ["Rule", "gibbs"]
