"""Choosing a model or a posterior on one dataset, with its certificate."""

from chernoff_lab.selection.choice import guarantees, select
from chernoff_lab.selection.result import Selection

__all__ = ["Selection", "guarantees", "select"]
