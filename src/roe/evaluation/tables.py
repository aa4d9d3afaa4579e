"""A table, and its form in each markup. Names that users chose stay text in all of them."""

import html
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

Cell = str | int | float | None

_LATEX = {char: f"\\{char}" for char in "&%$#_{}"} | {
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
}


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
    """

    title: str
    columns: Mapping[str, str]
    rows: Sequence[Sequence[Cell]]

    def records(self) -> list[dict[str, Cell]]:
        """Return each row by column name, unrounded; ``pandas.DataFrame`` takes the result."""
        return [dict(zip(self.columns, map(_plain, row), strict=True)) for row in self.rows]

    def _cells(self, escape: Callable[[str], str]) -> list[list[str]]:
        body = [
            [
                "-" if cell is None else format(cell, self.columns[name])
                for name, cell in row.items()
            ]
            for row in self.records()
        ]
        return [[escape(cell) for cell in row] for row in [list(self.columns), *body]]

    def _aligned(self, escape: Callable[[str], str]) -> list[list[str]]:
        cells = self._cells(escape)
        widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
        specs = [
            f"{'>' if s else '<'}{w}" for s, w in zip(self.columns.values(), widths, strict=True)
        ]
        return [list(map(format, row, specs)) for row in cells]


def as_text(table: Table) -> str:
    """Return aligned plain text."""
    head, *body = table._aligned(one_line)
    rows = [head, ["-" * len(cell) for cell in head], *body]
    return "\n".join([one_line(table.title), *("  ".join(row).rstrip() for row in rows)])


def as_markdown(table: Table) -> str:
    """Return a pipe table."""
    head, *body = table._aligned(escape_markdown)
    specs = table.columns.values()
    rule = ["-" * (len(h) - 1) + (":" if s else "-") for h, s in zip(head, specs, strict=True)]
    rows = (f"| {' | '.join(row)} |" for row in [head, rule, *body])
    return "\n".join([f"**{escape_markdown(table.title)}**", "", *rows])


def as_latex(table: Table) -> str:
    """Return a table environment that needs no package."""
    head, *body = (" & ".join(row) + r" \\" for row in table._aligned(escape_latex))
    alignment = "".join("r" if spec else "l" for spec in table.columns.values())
    opening = [r"\begin{table}", r"\centering", rf"\caption{{{escape_latex(table.title)}}}"]
    tabular = [rf"\begin{{tabular}}{{{alignment}}}", r"\hline", head, r"\hline", *body, r"\hline"]
    return "\n".join([*opening, *tabular, r"\end{tabular}", r"\end{table}"])


def as_html(table: Table) -> str:
    """Return a table element."""
    sides = ["right" if spec else "left" for spec in table.columns.values()]

    def row(cells: list[str], tag: str) -> str:
        pairs = zip(sides, cells, strict=True)
        return "".join(f'<{tag} style="text-align:{side}">{cell}</{tag}>' for side, cell in pairs)

    head, *body = table._cells(escape_html)
    rows = "".join(
        f"<tr>{cells}</tr>" for cells in [row(head, "th"), *(row(r, "td") for r in body)]
    )
    return f"<table><caption>{escape_html(table.title)}</caption>{rows}</table>"


def one_line(text: str) -> str:
    """Replace line breaks, control characters and undecodable bytes."""
    return "".join(char if char.isprintable() else " " for char in text)


def escape_markdown(text: str) -> str:
    """Escape what would be markup, a link or HTML."""
    return re.sub(r"[\\`*\[\]<>|&$~]|(?<![^\W_])_|_(?![^\W_])|:(?=//)", r"\\\g<0>", one_line(text))


def escape_latex(text: str) -> str:
    """Escape what would be a command or mathematics."""
    return "".join(_LATEX.get(char, char) for char in one_line(text))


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
