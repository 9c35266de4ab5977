"""A result as sentences and tables, which the terminal and the HTML report both show."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from .._compiler.target.accuracy import EXACT_DB
from .diagnosis.noise import Histogram


@dataclass(frozen=True)
class Table:
    title: str
    text_columns: list[str]
    number_columns: list[str]
    rows: list[list[str]]
    marked_rows: Sequence[int] = ()
    histograms: Sequence[Histogram | None] = ()  # one for each row, in the report only
    histogram_title: str = ""

    def trimmed(self) -> Self:
        """Without the columns of numbers that are empty throughout."""
        first = len(self.text_columns)
        kept = [index for index in range(len(self.number_columns)) if any(row[first + index] for row in self.rows)]
        rows = [row[:first] + [row[first + index] for index in kept] for row in self.rows]
        return replace(self, number_columns=[self.number_columns[index] for index in kept], rows=rows)


@dataclass(frozen=True)
class Command:
    """Text to paste, which must not be wrapped."""

    text: str


@dataclass(frozen=True)
class View:
    tables: list[Table] = field(default_factory=list)
    summary: list[str | Command] = field(default_factory=list)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def decibels(value: float | None) -> str:
    return "" if value is None else "exact" if value >= EXACT_DB else f"{value:.1f}"


def abridged(value: int | None) -> str:
    for unit, suffix in ((10**9, "G"), (10**6, "M"), (10**3, "k")):
        if value and value >= unit:
            return f"{value / unit:.1f}{suffix}"
    return str(value or "")
