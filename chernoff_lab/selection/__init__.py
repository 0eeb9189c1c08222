"""Choosing a model or a posterior on one dataset, with its certificate."""

from chernoff_lab.selection.result import Selection
from chernoff_lab.selection.select import guarantees, select

__all__ = ["Selection", "guarantees", "select"]
