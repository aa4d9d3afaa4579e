"""One measure of an evaluation, laid out by two settings."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from roe._checks import shown
from roe.errors import ParameterError
from roe.evaluation.rows import OUTSIDE, SIZE, UNPROTECTED, Row
from roe.reports.tables import Cell, Table

Place: TypeAlias = tuple[Cell, ...]  # the values of the settings along one axis
Record: TypeAlias = dict[str, Cell]

SELF_EXPLAINING = ("Family", "Scheme", "Source")  # whose values need no "name=" in a heading


def pivot(
    table: Table, found: Sequence[Row], measure: str, down: Sequence[str], across: Sequence[str]
) -> Table:
    """Return the grid of an evaluation's table. Rows that lack a setting are listed below it."""
    measure = table.full_name(measure)
    if not table.columns[measure]:
        raise ParameterError(f'A grid shows a number, such as "EER", and not {shown(measure)}.')
    down = list(map(table.full_name, down))
    across = list(map(table.full_name, across))
    axes = [*down, *across]
    if not down or not across or len(set(axes)) < len(axes):
        raise ParameterError("rows and columns each need a setting, and none may be given twice.")
    others = [name for name in (*table.hidden, SIZE, "Key") if name not in axes]
    others = [name for name in others if name in table.columns]
    cells: dict[tuple[Place, Place], Record] = {}
    outside = []
    for row, record in zip(found, table, strict=True):
        place = tuple(record[name] for name in down), tuple(record[name] for name in across)
        if None in (*place[0], *place[1]):
            outside.append(f"{row.label}: {table.formatted(record, measure)}.")
        elif (first := cells.setdefault(place, record)) is not record:
            differing = [name for name in others if first[name] != record[name]] or ["Scheme"]
            raise ParameterError(
                f"{first['Scheme']} and {record['Scheme']} would share a cell. They differ in "
                f"{differing}. Add that to rows=, as in rows={[*down, *differing]}."
            )
    if not cells:
        raise ParameterError(f"No row has all of the settings {axes}.")
    lefts = _in_order(left for left, _ in cells)
    tops = _in_order(top for _, top in cells)
    columns = {name: table.columns[name] for name in down}
    columns |= {_heading(across, top): table.columns[measure] for top in tops}
    body = [[*left, *(cells.get((left, top), {}).get(measure) for top in tops)] for left in lefts]
    lines = {left: [cells[left, top] for top in tops if (left, top) in cells] for left in lefts}
    legend = " ".join(
        [*_other_settings(lines, down, others), *outside, table.legend.get(SIZE, "")]
    ).strip()
    title = f"{measure} by {' and '.join(name for name in axes if name != 'Family')}"
    return Table(title, columns, body, {down[0]: legend} if legend else {})


def _in_order(places: Iterable[Place]) -> list[Place]:
    """Sort places: numbers by value, and names in the order of their first appearance."""
    distinct = list(dict.fromkeys(places))
    axes = list(zip(*distinct, strict=True))

    def rank(place: Place) -> list[Cell]:
        return [
            axis.index(value) if isinstance(value, str) else value
            for value, axis in zip(place, axes, strict=True)
        ]

    return sorted(distinct, key=rank)


def _heading(names: Sequence[str], place: Place) -> str:
    return ", ".join(
        str(value) if name in SELF_EXPLAINING else f"{name}={value}"
        for name, value in zip(names, place, strict=True)
    )


def _other_settings(
    lines: dict[Place, list[Record]], down: Sequence[str], others: Sequence[str]
) -> list[str]:
    """Return sentences that give each line's remaining settings, which the axes do not show."""
    lines_with = defaultdict(list)
    for left, records in lines.items():
        settings = [text for name in others if (text := _along_line(name, records))]
        if settings:
            lines_with[", ".join(settings)].append(_heading(down, left))
    return [
        f"{'All' if len(names) == len(lines) else ' and '.join(names)}: {settings}."
        for settings, names in lines_with.items()
    ]


def _along_line(name: str, records: Sequence[Record]) -> str:
    """Return a setting's values from left to right, as in "t=2/8", or "" if it has none."""
    values = [record[name] for record in records]
    absent = (UNPROTECTED, OUTSIDE) if name == "Key" else (None,)
    if all(value in absent for value in values):
        return ""
    texts = ["-" if value is None else str(value) for value in values]
    text = texts[0] if len(set(texts)) == 1 else "/".join(texts)
    return f"{text} key" if name == "Key" else _heading([name], (text,))
