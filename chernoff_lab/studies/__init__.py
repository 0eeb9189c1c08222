"""Many settings at once: sweeps, curves against δ, and studies whose results are stored."""

from chernoff_lab.studies.export import to_csv, to_latex
from chernoff_lab.studies.forecast import forecast
from chernoff_lab.studies.grid import grid, vary
from chernoff_lab.studies.reading import read
from chernoff_lab.studies.results import Results, load
from chernoff_lab.studies.study import Study

__all__ = ["Results", "Study", "forecast", "grid", "load", "read", "to_csv", "to_latex", "vary"]
