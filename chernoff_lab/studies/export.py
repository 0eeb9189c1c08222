"""Tables for people: in short, as CSV and as LaTeX. Users' names stay text in each."""

from __future__ import annotations

import csv
import re
import unicodedata
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

# What a spreadsheet would take for a formula, a number, a date or a truth value.
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_NOT_TEXT = re.compile(rf"[\W\d]|(true|false)\s*$|({_MONTHS})[a-z]*\W*\d[\W\d]*$", re.IGNORECASE)
_LATEX = {
    **{sign: "\\" + sign for sign in "#$%&_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*-`'"},  # these combine with what stands beside them
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r'\texttt{"}'},
    **{"≤": r"$\leq$", "≥": r"$\geq$", "−": "$-$", "√": r"$\surd$", "∞": r"$\infty$"},
}
_NUMBERS = ("n", "δ", "estimate", "interval")


def summary(frame: pd.DataFrame) -> pd.DataFrame:
    """The settings, verdict and evidence of each cell, as text."""
    import pandas as pd

    from chernoff_lab.plots.series import settings_of, shown

    def evidence(row: dict[str, Any]) -> tuple[str, str]:
        if pd.isna(row.get("lower")):
            return "", ""
        interval = "[{lower:.3g}, {upper:.3g}]".format(**row) * (row["lower"] != row["upper"])
        if pd.isna(row["probability"]):  # a claim in expectation, or a lemma
            return f"mean {row['mean']:.3g}", interval
        unseen = interval and not row["probability"]
        return "none seen" if unseen else f"{row['probability']:.3g}", interval

    table = frame.reindex(columns=[*settings_of(frame), "verdict", "method"]).astype(object)
    table = table.map(shown).rename(columns={"delta": "δ"})
    pairs = [evidence(row) for row in frame.to_dict("records")]
    table[["estimate", "interval"]] = pd.DataFrame(pairs, table.index, ["a", "b"])
    return table


def to_csv(frame: pd.DataFrame) -> bytes:
    """UTF-8, marked as such for spreadsheets. Text that one would interpret gets an apostrophe."""

    def guarded(value: Any) -> Any:
        return "'" + value if isinstance(value, str) and _NOT_TEXT.match(value) else value

    rows = [list(map(guarded, row)) for row in frame.astype(object).to_numpy()]
    import pandas as pd

    safe = pd.DataFrame(rows, columns=list(map(guarded, frame)), dtype=object)
    options: dict[str, Any] = {"quoting": csv.QUOTE_NONNUMERIC, "lineterminator": "\n"}
    return safe.to_csv(index=False, **options).encode("utf-8-sig")


def _escaped(text: str) -> str:
    def sign(letter: str) -> str:
        if ("α" <= letter <= "ω" and letter not in "ςο") or letter in "ΓΔΘΛΞΠΣΦΨΩ":
            name = unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
            return f"$\\{name.title() if letter.isupper() else name}$"
        return _LATEX.get(letter, letter if letter.isprintable() else " ")

    return "".join(map(sign, text))


def _typeset(text: str) -> str:
    if not re.search(r"\d|inf", text):
        return text
    text = re.sub(r"e\+?(-?)0*(\d+)", r" \\times 10^{\1\2}", text).replace("inf", r"\infty")
    return f"${text}$".replace("$mean ", "mean $")


def to_latex(frame: pd.DataFrame) -> str:
    """The summary of some cells as a `tabular`, which needs the package booktabs."""
    table = summary(frame)
    formats = [_typeset if name in _NUMBERS else _escaped for name in table]
    rows = [map(_escaped, table.columns)] + [
        (form(cell) for form, cell in zip(formats, row, strict=True)) for row in table.to_numpy()
    ]
    head, *body = (" & ".join(row) + r" \\" for row in rows)
    columns = "".join("r" if name in _NUMBERS else "l" for name in table)
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", head, r"\midrule", *body]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])
