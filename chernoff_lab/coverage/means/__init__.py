"""Estimators of a mean over datasets, for claims in expectation and for lemmas."""

from chernoff_lab.coverage.means.measurement import MeanMeasurement

__all__ = ["MeanMeasurement"]
