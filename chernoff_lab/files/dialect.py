"""Which separator and decimal mark a text file uses."""

import csv
import re

from .table import NUMBER

_POINT = re.compile(NUMBER, re.IGNORECASE)
_COMMA = re.compile(r"[+−-]?\d*,\d+(e[+-]?\d+)?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[+−-]?[1-9]\d{0,2},\d{3}")


def split(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator), [])]


def find_separator(sample: list[str]) -> str:
    def numbers(separator: str) -> int:
        rows = [row for line in sample if len(row := split(line, separator)) > 1]
        if 2 * len(rows) < len(sample):
            return -1
        return sum(bool(_POINT.fullmatch(c) or _COMMA.fullmatch(c)) for row in rows for c in row)

    best = max("\t;|,", key=numbers)  # a tie goes against the comma, which may be decimal
    # Titles and names hold spaces too, so a space has to show more numbers than no split at all.
    whole_lines = sum(bool(_POINT.fullmatch(line.strip())) for line in sample)
    if numbers(" ") > max(numbers(best), whole_lines):
        return " "
    return best if numbers(best) >= 0 else ","


def has_decimal_commas(rows: list[list[str]], separator: str) -> bool:
    commas = [cell for row in rows for cell in row if _COMMA.fullmatch(cell)]
    return any(separator == ";" or not _THOUSANDS.fullmatch(cell) for cell in commas)


def refuse_split_decimals(sample: list[str], line: int, titled: bool, header: bool | None) -> None:
    """With no header, `0,25` is one loss or two counts."""
    if not all(_COMMA.fullmatch(row) or row.lstrip("-").isdigit() for row in sample):
        return
    right = {row.partition(",")[2] for row in sample} - {""}
    padded = any(re.match(r"0\d", digits) for digits in right)
    # A spreadsheet drops the zeros that end a decimal or, in enough rows, shows a padded one.
    zeros = "0" in right or (len(sample) >= 50 and any(digits[-1] == "0" for digits in right))
    counts = header is not None or (zeros and not titled)
    if padded or not (counts or right <= {"0", "1"}):
        raise ValueError(
            f"line {line} is {sample[0]!r}, which is one loss with a decimal comma or two whole "
            "numbers. Add the first line 'sep=;' for one model, or 'sep=,' for two."
        )
