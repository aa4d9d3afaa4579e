"""Embeddings from a table with a row for each recording: a CSV file or a data frame."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from roe._checks import Array, as_array
from roe.datasets.embeddings import LABELS, Embeddings
from roe.datasets.readers import text
from roe.datasets.readers.vectors import stack_vectors
from roe.errors import DataError, ParameterError

Roles: TypeAlias = Mapping[str | int, str | None]

VECTORS = "embeddings"
INDEX_HEADINGS = ("", "unnamed:0", "index")  # what pandas calls its index
IN_MEMORY = (
    "Read it with its own library, and pass load_embeddings a mapping from ids to vectors, or a "
    "data frame with the columns id and embedding."
)
VECTOR_IN_CELL = f"A cell holds a whole vector as text, which roe does not parse. {IN_MEMORY}"


def from_frame(frame: Any, columns: Roles) -> Embeddings:
    """Return the embeddings in a column of vectors or, if there is none, in all other columns."""
    headings = list(frame.columns)
    roles = _roles(headings, len(headings), columns)
    found = {role: list(frame[headings[place]]) for place, role in roles.items() if role}
    if "ids" not in found and hasattr(frame, "index"):
        found["ids"] = list(frame.index)
    if VECTORS in found:
        x = stack_vectors(found.get("ids", range(len(frame))), found[VECTORS])
    else:
        dimensions = [heading for place, heading in enumerate(headings) if place not in roles]
        # A column of vectors comes first, since naming it settles all the other columns.
        for heading in sorted(dimensions, key=lambda name: -np.ndim(next(iter(frame[name]), 0))):
            column = np.asarray(frame[heading])
            if column.dtype.kind not in "biuf" or column.ndim > 1:
                raise _not_numbers(heading, next(iter(frame[heading]), None))
        x = as_array(frame[dimensions].to_numpy(), "The data frame")
        x = x[:, _order(dimensions)]
    return Embeddings(x, *map(found.get, LABELS))


def from_lines(lines: list[str], path: Path, columns: Roles) -> Embeddings:
    """Return the embeddings in delimited text. Every column that is not a label is a dimension."""
    if any(re.search(r"\[\s*-?\d\S*\s+-?\d", line) for line in lines[: text.TITLE_LINES]):
        raise DataError(VECTOR_IN_CELL)
    delimiter = text.find_delimiter(lines, lambda field: text.parses(text.parse_number, field))
    rows = [
        (number, text.split(line, delimiter))
        for number, line in enumerate(lines, 1)
        if not text.is_blank(line) and not line.startswith("# ")
    ]
    if not rows:
        raise DataError("The file is empty: it holds no embeddings.")
    if all(len(row) == 1 and text.parses(text.parse_number, row[0]) for _, row in rows):
        return Embeddings([[text.parse_number(row[0]) for _, row in rows]], [path.stem])
    width = len(rows[len(rows) // 2][1])
    wide = (i for i, (_, row) in enumerate(rows) if 2 * len(row) > width or i == text.TITLE_LINES)
    rows = rows[next(wide, 0) :]  # below any titles
    headings: list[str] = []
    if _is_header(rows[0][1]):
        headings = rows.pop(0)[1]
    roles = _roles(headings, width, columns)
    if VECTORS in roles.values():
        raise DataError(VECTOR_IN_CELL)
    places = [place for place in range(width) if place not in roles]
    x = np.empty((len(rows), len(places)), np.float32)
    for vector, (number, row) in zip(x, rows, strict=True):
        if len(row) != width or len(headings) not in (0, width):
            raise DataError(f"line {number}: this row is not as wide as the others.")
        for column, place in enumerate(places):
            try:
                vector[column] = text.parse_number(row[place])
            except DataError as error:
                name = headings[place] if headings else place
                advice = _advice(name) if number == rows[0][0] else "Correct it, or delete the row."
                raise DataError(f"line {number}, column {name!r}: {error} {advice}") from None
    x = x[:, _order([headings[place] for place in places] if headings else [])]
    # pandas writes whole numbers as 3.0 wherever a column has been made floats.
    labels = {
        role: [re.sub(r"^(\d+)[.,]0$", r"\1", row[place]) for _, row in rows]
        for place, role in roles.items()
        if role
    }
    return Embeddings(x, *map(labels.get, LABELS))


def _not_numbers(heading: object, first: Any) -> DataError:
    if np.ndim(first) > 0:
        return DataError(
            f"The column {heading!r} holds vectors. If they are the embeddings, pass "
            f"columns={{{heading!r}: 'embeddings'}}."
        )
    return DataError(f"The column {heading!r} does not hold numbers. {_advice(heading)}")


def _advice(heading: object) -> str:
    return (
        "If the column is not a dimension, say what it holds, as in "
        f"columns={{{heading!r}: 'ids'}}, "
        "or 'speakers', 'groups', or None to leave it out."
    )


def _order(headings: list[Any]) -> Array | slice:
    """Return the numeric order of numbered columns, and refuse a column that breaks the pattern.

    Sorted as text, the columns run 0, 1, 10, and would not line up with another file's columns.
    """
    stems = [re.sub(r"\d+$", "#", str(heading)) for heading in headings]
    stem = max(set(stems), key=stems.count, default="")
    if not stem.endswith("#") or 2 * stems.count(stem) <= len(stems):
        return slice(None)
    if odd := [name for name, own in zip(headings, stems, strict=True) if own != stem]:
        raise DataError(
            f"The column {odd[0]!r} is not named as the dimensions are. {_advice(odd[0])}"
        )
    return np.argsort([int(str(name)[len(stem) - 1 :]) for name in headings], kind="stable")


def _is_header(row: list[str]) -> bool:
    """Tell whether the end of a row holds names, or pandas' default headings 0, 1, 2 and so on."""
    end = row[len(row) // 2 :]
    counting = [int(field) for field in end if re.fullmatch(r"\d{1,9}", field)]
    if len(counting) > max(1, len(end) - 4) and set(np.diff(counting)) == {1}:
        return True
    return not any(re.match(r"[-+−]?[.,]?\d", field) for field in end)


def _roles(headings: list[Any], width: int, columns: Roles) -> dict[int, str | None]:
    """Return the role of each column that is not a dimension."""
    known = [*LABELS, VECTORS]
    if not isinstance(columns, Mapping) or set(columns.values()) - {*known, None}:
        is_reversed = isinstance(columns, Mapping) and set(columns) <= set(known)
        corrected = {column: role for role, column in columns.items()} if is_reversed else None
        raise ParameterError(
            f"columns maps a heading or a number to one of {[*known, None]}."
            + (f" Pass columns={corrected}." if corrected else "")
        )
    names = list(map(text.plain_heading, headings))
    roles: dict[int, str | None] = {}
    for column, role in columns.items():
        if column in headings:
            roles[headings.index(column)] = role
        elif isinstance(column, str) and text.plain_heading(column) in names:
            roles[names.index(text.plain_heading(column))] = role
        elif column in range(width):
            roles[int(column)] = role
        else:
            raise DataError(f"There is no column {column!r}. There are {headings[:20]}.")
    defaults = [(role, (role, role.removesuffix("s"))) for role in known]
    for role, spellings in [*defaults, ("ids", INDEX_HEADINGS)]:
        for place, name in enumerate(names):
            if name in spellings and place not in roles:
                roles[place] = None if role in roles.values() else role
    return roles
