"""A table as LaTeX that fits a column or a page of a two-column paper, and needs only booktabs.

The widths of the text are estimated here, for a font that is wider than Times. A table that is too
wide first wraps its headings and its names. If that is not enough, it is set in several parts.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile, zip_longest

from roe._checks import shown
from roe.errors import ParameterError
from roe.reports.tables import Cell, Table, one_line

# Sizes in points.
COLUMN = 228
PAGE = 470
FONT = 8
GAP = 6  # between two columns
NARROWEST_TEXT = 60  # a column of names is never wrapped to less
PIECE = 6  # a word that is wider than NARROWEST_TEXT may break after every so many characters

BRACKETS = "Brackets hold 95 % intervals."
PLUS_MINUS = "± is the standard deviation between keys, and not a confidence interval."
_ESCAPES = {char: f"\\{char}" for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a row's end, [ and * would be read as its options
    "*": "{*}",
    "′": "$'$",
    "±": r"$\pm$",
    "≥": r"$\geq$",
    "≤": r"$\leq$",
    "×": r"$\times$",
}
_EMS = dict.fromkeys(" .,:;'!()[]fijlrt", 0.38) | dict.fromkeys("mw%=±×+-<>&@#", 0.9)
_EMS |= dict.fromkeys("MW", 1.1)


@dataclass(frozen=True)
class _Column:
    """A heading and its cells as plain text, with the room that they get."""

    heading: str
    cells: list[str]
    is_text: bool
    room: float = 0.0

    @property
    def natural(self) -> float:
        """The width with nothing wrapped."""
        return max(map(_width, [self.heading, *self.cells]))

    @property
    def least(self) -> float:
        """The width with a line break wherever one is allowed."""
        words = _words(self.heading)
        if not self.is_text:
            return max(map(_width, [*words, *self.cells]), default=0)
        words += [piece for word in _words(" ".join(self.cells)) for piece in _pieces(word)]
        return max([min(self.natural, NARROWEST_TEXT), *map(_width, words)])

    @property
    def wraps(self) -> bool:
        return self.is_text and self.room < self.natural


def as_latex(
    table: Table, caption: str, label: str | None, columns: Sequence[str] | None, wide: bool
) -> str:
    """Return a table environment. The caption is LaTeX already, and the columns are full names."""
    if label and not re.fullmatch(r"[\w:./+-]+", label, re.ASCII):
        raise ParameterError(
            f"A label holds letters, digits and :._/+- alone, unlike {shown(label)}."
        )
    names, within = _chosen(table, columns, wide)
    found = [_column(table, name, within) for name in names]
    shared = _shared_name(found)
    found = [replace(one, heading=one.heading.removeprefix(f"{shared}=")) for one in found]
    room = PAGE if wide else COLUMN
    parts = [_tabular(_fitted(part, room), shared) for part in _parts(found, room)]
    # A title can say what the figures mean, so it stays below a caption that replaces it.
    legend = [] if escape_latex(table.title) in caption else [f"{table.title}."]
    legend += [text for name, text in table.legend.items() if name in names]
    figures = "".join(cell for column in found if not column.is_text for cell in column.cells)
    legend += [text for mark, text in (("[", BRACKETS), ("±", PLUS_MINUS)) if mark in figures]
    footer = [rf"\par\smallskip\raggedright {_breakable(' '.join(legend))}\par"] if legend else []
    environment = "table*" if wide else "table"
    return "\n".join(
        [
            rf"\begin{{{environment}}}",
            rf"\caption{{{caption}}}",
            *([rf"\label{{{label}}}"] if label else []),
            rf"\centering\fontsize{{{FONT}}}{{9.5}}\selectfont",
            rf"\setlength{{\tabcolsep}}{{{GAP // 2}pt}}",
            "\n\\par\\medskip\n".join(parts),
            *footer,
            rf"\end{{{environment}}}",
        ]
    )


def escape_latex(text: str) -> str:
    """Escape what would be a command or mathematics."""
    escaped = "".join(_ESCAPES.get(char, char) for char in one_line(text))
    return escaped.replace(r"D\_sys", r"$D_\mathrm{sys}$")


def _chosen(table: Table, columns: Sequence[str] | None, wide: bool) -> tuple[list[str], set[str]]:
    """Return the columns to show, and the limits and spreads that go within their cells."""
    within = {name for pair in table.intervals.values() for name in pair}
    within |= {*table.spreads.values()}
    if columns is not None:
        return list(columns), within - {*columns}
    if table.brief and not wide:
        usual = list(table.brief)
    else:
        usual = [name for name in table.columns if name not in table.hidden]
    empty = {name for name in usual if table.rows and all(row[name] is None for row in table)}
    return [name for name in usual if name not in within | empty], within & {*usual}


def _column(table: Table, name: str, within: set[str]) -> _Column:
    """Return a column whose cells include their interval or, failing that, their spread."""
    limits = [limit for limit in table.intervals.get(name, ()) if limit in within]
    spread = table.spreads.get(name, "")
    is_number = bool(table.columns[name])

    def cell(row: dict[str, Cell]) -> str:
        value = table.formatted(row, name)
        if len(limits) == 2 and row[limits[0]] is not None:
            low, high = (table.formatted(row, limit) for limit in limits)
            return f"{value} [{low}, {high}]"
        if spread in within and row[spread] is not None:
            return f"{value} ± {table.formatted(row, spread)}"
        return re.sub(r"e\+?(-?)0*(?=\d)", r"×10^\1", value) if is_number else one_line(value)

    return _Column(one_line(name), list(map(cell, table)), is_text=not is_number)


def _shared_name(columns: list[_Column]) -> str:
    """Return the long name that a grid's headings repeat, as in "n_enroll=1", or else ""."""
    headings = [column.heading for column in columns if not column.is_text]
    found = {re.sub(r"=[^=]*$", "", heading) if "=" in heading else "" for heading in headings}
    name = found.pop() if len(found) == 1 else ""
    return name if name.isidentifier() and len(name) > 1 else ""


def _parts(columns: list[_Column], room: float) -> list[list[_Column]]:
    """Divide the columns into sets that fit. Each set repeats the columns that name a row."""
    naming = list(takewhile(lambda column: column.is_text, columns[:2])) or columns[:1]
    parts = [list(naming)]
    for column in columns[len(naming) :]:
        needed = sum(one.least + GAP for one in parts[-1]) + column.least
        if needed > room and len(parts[-1]) > len(naming):
            parts.append(list(naming))
        parts[-1].append(column)
    return parts


def _fitted(columns: list[_Column], room: float) -> list[_Column]:
    """Give each column its least width, and share out the spare room to undo wrapping.

    Columns of names come first, but the other columns' headings may take a third of the spare room.
    """
    spare = max(0, room - sum(column.least for column in columns) - GAP * (len(columns) - 1))
    names_want = sum(one.natural - one.least for one in columns if one.is_text) or 1
    headings_want = sum(one.natural - one.least for one in columns if not one.is_text) or 1
    headings_get = min(headings_want, max(spare - names_want, spare / 3))
    names_get = spare - headings_get
    fitted = []
    for column in columns:
        share = names_get / names_want if column.is_text else headings_get / headings_want
        extra = (column.natural - column.least) * share
        fitted.append(replace(column, room=column.least + extra + 0.01))  # 0.01 absorbs rounding
    return fitted


def _tabular(columns: list[_Column], shared_name: str) -> str:
    kinds = "".join(
        f"p{{{one.room:.0f}pt}}" if one.wraps else "l" if one.is_text else "r" for one in columns
    )
    end = r" \tabularnewline" if columns[-1].wraps else r" \\"  # \raggedright redefines \\
    bottom_up = zip_longest(*(_heading_lines(one)[::-1] for one in columns), fillvalue="")
    head = [" & ".join(map(escape_latex, line)) + end for line in reversed(list(bottom_up))]
    if shared_name:
        count = sum(not one.is_text for one in columns)
        span = rf"\multicolumn{{{count}}}{{r}}{{{escape_latex(shared_name)}}} \\"
        head.insert(0, "& " * (len(columns) - count) + span)
    cells = ([_cell(one, text) for text in one.cells] for one in columns)
    body = [" & ".join(line) + end for line in zip(*cells, strict=True)]
    rules = [r"\toprule", *head, r"\midrule", *body, r"\bottomrule"]
    return "\n".join([rf"\begin{{tabular}}{{@{{}}{kinds}@{{}}}}", *rules, r"\end{tabular}"])


def _cell(column: _Column, text: str) -> str:
    if text == "-":
        return "--"
    if not column.is_text:
        return re.sub(r"×10\^-?\d+|[-+±%_]", lambda found: _number_symbol(found[0]), text)
    if column.wraps and _width(text) > column.room:
        return rf"\raggedright {_breakable(text)}"
    return escape_latex(text)


def _number_symbol(symbol: str) -> str:
    """Return LaTeX for a sign, a power of ten or another symbol within a number."""
    if symbol.startswith("×"):
        return rf"${{\times}}10^{{{symbol.partition('^')[2]}}}$"
    return _ESCAPES.get(symbol, f"${symbol}$")


def _heading_lines(column: _Column) -> list[str]:
    lines: list[str] = []
    for word in _words(column.heading):
        if lines and _width(f"{lines[-1]} {word}") <= column.room:
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return lines


def _words(text: str) -> list[str]:
    """Split a text where a line may break, and keep a short word with its per cent sign."""
    return re.findall(r"\S{1,4} %[,.]?(?!\S)|\S+", text)


def _pieces(word: str) -> list[str]:
    return [word] if _width(word) <= NARROWEST_TEXT else re.findall(f".{{1,{PIECE}}}", word)


def _breakable(text: str) -> str:
    """Escape a text, and let a line break within its long words."""
    words = (r"\allowbreak{}".join(map(escape_latex, _pieces(word))) for word in _words(text))
    return " ".join(word.replace(" ", "~") for word in words)


def _width(text: str) -> float:
    return FONT * sum(_EMS.get(char, 0.8 if char.isupper() else 0.55) for char in text)
