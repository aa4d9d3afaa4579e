"""A table, and its form in each markup. Names that users chose stay text in all of them."""

from __future__ import annotations

import html
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

from tabulate import tabulate

from roe._checks import shown
from roe.errors import DependencyError, ParameterError

Cell = str | int | float | None


@dataclass(frozen=True)
class Table:
    """Rows of figures under a title.

    Attributes
    ----------
    title : str
        Shown above, or as the caption.
    columns : mapping of str to str
        Each column's name and its format, such as ".2f". An empty format marks text.
    rows : sequence of sequences
        One value for each column; None or NaN where there is none.
    legend : mapping of str to str
        By column, a sentence that explains it, shown below the table.
    spreads : mapping of str to str
        For a column, the column of its standard deviation between keys. LaTeX shows "mean ± sd".
    hidden : sequence of str
        Columns that only pandas, CSV and JSON get, and LaTeX if they are asked for.
    intervals : mapping of str to (str, str)
        For a column, the two columns of its 95 % interval. LaTeX shows "value [low, high]" in place
        of the spread.
    brief : sequence of str
        The columns that LaTeX shows in one column of a paper, with any limits that go in their
        cells; by default all.
    """

    title: str
    columns: Mapping[str, str]
    rows: Sequence[Sequence[Cell]]
    legend: Mapping[str, str] = field(default_factory=dict)
    spreads: Mapping[str, str] = field(default_factory=dict)
    hidden: Sequence[str] = ()
    intervals: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    brief: Sequence[str] = ()

    def records(self) -> list[dict[str, Cell]]:
        """Return each row by column name, unrounded."""
        return [dict(zip(self.columns, map(_plain, row), strict=True)) for row in self.rows]

    def to_pandas(self) -> Any:
        """Return a ``pandas.DataFrame``, unrounded. roe itself does not need pandas."""
        try:
            pandas = import_module("pandas")
        except ImportError as error:
            raise DependencyError("This needs pandas: pip install pandas") from error
        numbers = [name for name, spec in self.columns.items() if spec not in ("", "d")]
        frame = pandas.DataFrame(self.records(), columns=list(self.columns))
        settings = [name for name in self.hidden if self.columns[name] == "d"]
        return frame.astype(dict.fromkeys(numbers, float) | dict.fromkeys(settings, "Int64"))

    def __iter__(self) -> Iterator[dict[str, Cell]]:
        return iter(self.records())

    def formatted(self, record: Mapping[str, Cell], name: str) -> str:
        """Return one value of a record as the table shows it."""
        return "-" if record[name] is None else format(record[name], self.columns[name])

    def _render(self, style: str, escape: Callable[[str], str]) -> str:
        names = [name for name in self.columns if name not in self.hidden]
        body = [[escape(self.formatted(row, name)) for name in names] for row in self]
        sides = ["right" if self.columns[name] else "left" for name in names] if body else None
        head = list(map(escape, names))
        return str(tabulate(body, head, style, disable_numparse=True, colalign=sides))

    def full_name(self, wanted: str) -> str:
        """Return a column's full name, which may be given without its unit: "EER" for "EER %"."""
        for name in self.columns:
            if wanted in (name, re.sub(r" (%|\(.*\))$", "", name)):
                return name
        raise ParameterError(f"There is no column {shown(wanted)}. There are {list(self.columns)}.")


def as_text(table: Table) -> str:
    """Return aligned plain text."""
    legend = map(one_line, table.legend.values())
    return "\n".join([one_line(table.title), table._render("simple", _printable), *legend])


def _printable(text: str) -> str:
    """Replace the prime of d′, which Windows' encodings lack."""
    return one_line(text).replace("′", "'")


def as_markdown(table: Table) -> str:
    """Return a pipe table."""
    body = table._render("pipe", lambda text: escape_markdown(_printable(text)))
    legend = map(escape_markdown, table.legend.values())
    return "\n\n".join([f"**{escape_markdown(table.title)}**", body, *legend])


def as_html(table: Table) -> str:
    """Return a table element."""
    caption = f"<table><caption>{escape_html(table.title)}</caption>"
    body = table._render("unsafehtml", escape_html).replace("<table>", caption, 1)
    return body + "".join(f"<p>{escape_html(text)}</p>" for text in table.legend.values())


def one_line(text: str) -> str:
    """Replace line breaks, control characters and undecodable bytes."""
    return "".join(char if char.isprintable() else " " for char in text)


def escape_markdown(text: str) -> str:
    """Escape what would be markup, a link or HTML."""
    return re.sub(r"[\\`*\[\]<>|&$~]|(?<![^\W_])_|_(?![^\W_])|:(?=//)", r"\\\g<0>", one_line(text))


def escape_html(text: str) -> str:
    """Escape tags, and keep a notebook from typesetting what stands between dollar signs."""
    return html.escape(one_line(text)).replace("$", "<span>$</span>")


def escape_csv(cell: Cell) -> Cell:
    """Keep a spreadsheet from running text as a formula, wherever it splits the line."""
    if not isinstance(cell, str):
        return cell
    return re.sub(r"(^|;)(?=[\s\"]*[=+\-@])", r"\1'", one_line(cell))


def _plain(cell: Cell) -> Cell:
    if isinstance(cell, float):
        return None if math.isnan(cell) else float(cell)
    return cell
