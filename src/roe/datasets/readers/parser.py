"""The one parser of trial lists and score files: two ids and a label or a score on each line."""

from __future__ import annotations

import csv
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from roe._checks import Array
from roe.datasets.readers import text
from roe.datasets.readers.layouts import (
    MAX_ID,
    MORE,
    READERS,
    Columns,
    Layout,
    advice,
    layouts_for,
    read_label,
)
from roe.datasets.readers.numbering import Numbering
from roe.errors import DataError

BLOCK_LINES = 512  # few enough that their rows stay in the processor's cache
ID_ROLES = ("enroll", "probe")
IF_BINARY = {
    "label": "Read it with its own library, and pass Trials(labels, enroll, probe).",
    "score": "Read it with its own library, and pass from_scores the scores in the trials' order.",
}


class Listing(NamedTuple):
    """Each line's value, the sorted distinct ids, and each line's two indices into the ids."""

    values: Array
    ids: Array
    pairs: Array
    first_value: str  # as it is written


class _LineError(DataError):
    def __init__(self, path: Path, number: int, line: str, cause: object) -> None:
        super().__init__(f"{path}, line {number}: {cause} It reads {line[:200]!r}.")
        self.number = number


def read_pairs(path: Path, value: str, columns: Columns | None) -> list[Listing]:
    """Return a file's contents under each layout that fits every line, or raise if none does."""
    layouts = layouts_for(value, columns)
    lines = text.read_lines(path, IF_BINARY[value])
    delimiter = text.find_delimiter(lines, _is_value)
    listings = []
    errors = []
    for table in _tables(path, lines, delimiter, value, layouts):
        try:
            listings.append(table.read())
        except _LineError as error:
            errors.append(error)
    if not listings:
        raise DataError(str(max(errors, key=lambda error: error.number)))
    return listings


def _is_value(field: str) -> bool:
    return text.parses(read_label, field) or text.parses(text.parse_number, field)


@dataclass(frozen=True)
class _Table:
    """Lines from `start` on, with the role of each of their columns."""

    path: Path
    lines: list[str]
    delimiter: str
    value: str
    roles: Sequence[str | None]
    start: int = 0
    header: str | None = None

    def fault(self, line: str) -> str | None:
        """Return the reason why a line is not a row of the table, or None."""
        fields = text.split(line, self.delimiter)
        if not self._least_width() <= len(fields) <= len(self.roles):
            return f"expected {len(self.roles)} fields, and found {len(fields)}."
        try:
            for role, field in zip(self.roles, fields, strict=False):
                READERS.get(role, str)(field)
        except DataError as error:
            return str(error)
        return None

    def read(self) -> Listing:
        """Return the table's contents, or raise for its first bad line."""
        ids = Numbering()
        values: list[float] = []
        words: dict[str, float] = {}
        sides: list[str] = []
        for first in range(self.start, len(self.lines), BLOCK_LINES):
            try:
                cells = self._cells(self.lines[first : first + BLOCK_LINES])
                known = words if self.value == "label" else {}
                for word in set(cells[self.value]).difference(known):
                    known[word] = READERS[self.value](word)  # type: ignore[assignment]
            except (DataError, csv.Error, IndexError):
                raise self._first_error(first) from None
            values += map(known.__getitem__, cells[self.value])
            ids.add(cells["enroll"], cells["probe"])
            sides += cells.get("side", ())
        if not all(0 < len(name) <= MAX_ID for name in ids.names):
            raise self._first_error(self.start)
        if not values:
            raise DataError(f"{self.path} holds no trials.")
        first_line = next(self._numbered_rows(self.start))
        first_value = text.split(first_line[1], self.delimiter)[self.roles.index(self.value)]
        if len({read_label(word)[1] for word in words}) > 1:
            self._check_not_a_header(first_line, first_value, words)
        if {side.lower() for side in set(sides)} - {"a"}:
            ids.mark_probes(sides)
        return Listing(np.array(values, float), *ids.sorted(), first_value)

    def _cells(self, lines: list[str]) -> dict[str, list[str]]:
        """Return the fields of some lines by their role. An error here has no line number."""
        lines = [line for line in lines if line[:1].isalnum() or not self._is_skipped(line)]
        if self.header is not None:
            lines = [line for line in lines if line != self.header]
        rows = list(text.parse_lines(lines, self.delimiter))
        if len(rows) != len(lines) or _has_extra_fields(rows, len(self.roles)):
            raise DataError("A line is too long, or its quotes are broken.")
        cells = {}
        for place, role in enumerate(self.roles):
            if role is None:
                continue
            cells[role] = list(map(str.strip, map(itemgetter(place), rows)))
            if role not in (*ID_ROLES, self.value):  # `read` checks the ids and the values
                for field in set(cells[role]):
                    READERS[role](field)
        if "enroll*probe" in cells:
            joined = [field.split("*") for field in cells["enroll*probe"]]
            cells["enroll"], cells["probe"] = ([pair[i] for pair in joined] for i in (0, 1))
        if "given side" in cells:
            cells["side"] = cells["given side"]
        return cells

    def _is_skipped(self, line: str) -> bool:
        """Tell a blank line, a repeated header or a comment from a row, which may start with #."""
        if line == self.header:
            return True
        line = line.lstrip()
        if not line.startswith("#"):
            return text.is_blank(line)
        is_short = len(text.split(line, self.delimiter)) < self._least_width()
        is_commented_out = bool(self.fault(line)) and not self.fault(line[1:])
        return line.startswith("# ") or is_short or is_commented_out

    def _least_width(self) -> int:
        return max(place for place, role in enumerate(self.roles) if role) + 1

    def _numbered_rows(self, start: int) -> Iterator[tuple[int, str]]:
        numbered = enumerate(islice(self.lines, start, None), start + 1)
        return ((number, line) for number, line in numbered if not self._is_skipped(line))

    def _first_error(self, start: int) -> _LineError:
        rows = self._numbered_rows(start)
        return next(
            _LineError(self.path, *row, fault) for row in rows if (fault := self.fault(row[1]))
        )

    def _check_not_a_header(
        self, line: tuple[int, str], word: str, words: dict[str, float]
    ) -> None:
        """Refuse a first line such as "utt1 utt2 target" above labels of 1 and 0."""
        own = read_label(word)[1]
        if own == "words" and sum(read_label(other)[1] == own for other in words) == 1:
            cause = f"this seems to be a header that roe does not know. {advice(self.value)}"
            raise _LineError(self.path, *line, cause)


def _has_extra_fields(rows: list[list[str]], width: int) -> bool:
    """Tell whether any row has a non-empty field beyond the first `width`."""
    return max(map(len, rows), default=0) > width and any(any(row[width:]) for row in rows)


def _tables(
    path: Path, lines: list[str], delimiter: str, value: str, layouts: list[Layout]
) -> list[_Table]:
    """Return the table below a known header or, if there is none, those that fit the first row."""
    filled = (place for place, line in enumerate(lines) if not text.is_blank(line))
    top = list(islice(filled, text.TITLE_LINES))
    for place in top:
        headings = list(map(text.plain_heading, text.split(lines[place].lstrip("# "), delimiter)))
        for layout in layouts:
            if roles := _under_header(layout, headings, value):
                return [_Table(path, lines, delimiter, value, roles, place + 1, lines[place])]
    rows = [place for place in top if not lines[place].lstrip().startswith("# ")]
    if not rows:
        raise DataError(f"{path} holds no trials.")
    tables = []
    for layout in layouts:
        if not layout.order:
            continue
        for place in rows:
            roles = _in_order(layout, text.split(lines[place], delimiter))
            table = _Table(path, lines, delimiter, value, roles, place)
            if not table._is_skipped(lines[place]) and not _is_plain_header(table, layout):
                if not table.fault(lines[place]):
                    tables.append(table)
                break
    if not tables:
        raise _unknown_layout(path, lines, delimiter, value, layouts, rows[0])
    return tables


def _under_header(layout: Layout, headings: list[str], value: str) -> list[str | None] | None:
    """Return each column's role, if these are the layout's headings. The side is optional."""
    wanted = {role: text.plain_heading(name) for role, name in layout.headings.items()}
    needed = [*ID_ROLES, value]
    if layout.name == "given" and "side" in wanted:
        needed.append("side")
    if not wanted or any(headings.count(wanted[role]) != 1 for role in needed):
        return None
    roles = {wanted[role]: role for role in needed}
    if "side" in wanted:
        roles[wanted["side"]] = "given side"
    return [roles.get(heading) for heading in headings]


def _in_order(layout: Layout, fields: list[str]) -> list[str | None]:
    """Return each column's role. Where further columns may follow, the first row counts them."""
    if layout.order[-1] != MORE:
        return list(layout.order)
    named = list(layout.order[:-1])
    return named + [None] * (len(fields) - len(named))


def _is_plain_header(table: _Table, layout: Layout) -> bool:
    """Tell whether the first line only numbers the columns, as pandas does, or names the value."""
    fields = text.split(table.lines[table.start], table.delimiter)
    if fields == [str(place) for place in range(len(table.roles))]:
        below = table.lines[table.start + 1 : table.start + 2]
        return any(char.isalpha() for line in below for char in line)  # or the ids are numbers too
    cells = dict(zip(table.roles, map(text.plain_heading, fields), strict=False))
    return layout.name == "given" and cells.get(table.value) == table.value


def _unknown_layout(
    path: Path, lines: list[str], delimiter: str, value: str, layouts: list[Layout], place: int
) -> DataError:
    fields = text.split(lines[place], delimiter)
    if layouts[0].name != "given":
        expected = f"this is not a layout or a header that roe knows for {value}s"
    elif layouts[0].headings:
        expected = f"no line has the headings {list(layouts[0].headings.values())}, once each"
    else:
        table = _Table(path, lines, delimiter, value, _in_order(layouts[0], fields))
        expected = f"this does not fit the given columns: {table.fault(lines[place])}".rstrip(".")
    shown = [field[:60] for field in fields[:20]]
    return DataError(
        f"{path}, line {place + 1}: {expected}. Its fields are {shown}. {advice(value)}"
    )
