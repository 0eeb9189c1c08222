"""The judges of claims other than "with high probability, at one n"."""

from chernoff_lab.coverage.kinds.anytime import AnytimeJudge
from chernoff_lab.coverage.kinds.averaged import ExpectationJudge, LemmaJudge
from chernoff_lab.coverage.kinds.black_box import BoxJudge
from chernoff_lab.coverage.kinds.single_draw import SingleDrawJudge

__all__ = ["AnytimeJudge", "BoxJudge", "ExpectationJudge", "LemmaJudge", "SingleDrawJudge"]
