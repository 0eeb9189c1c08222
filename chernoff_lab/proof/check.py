"""The result of checking one step of a proof."""

import math
from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True, repr=False, eq=False)
class Check:
    name: str
    passed: bool
    """False only if the step is contradicted beyond sampling error and rounding."""
    figure: float | None
    """One number for how tight the step is; `meaning` says what it is."""
    meaning: str
    table: pd.DataFrame

    @property
    def summary(self) -> str:
        if self.figure is None:
            return self.meaning
        return (
            f"{self.meaning} is {'undefined' if math.isnan(self.figure) else f'{self.figure:.4g}'}"
        )

    def __repr__(self) -> str:
        headline = f"{self.name}: {'passed' if self.passed else 'FAILED'}; {self.summary}"
        rows = self.table.to_string(index=False, max_rows=16, float_format="{:.5g}".format)
        return headline if self.table.empty else f"{headline}\n{rows}"
