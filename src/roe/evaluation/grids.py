"""One measure of an evaluation, laid out by two settings."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from roe._checks import shown
from roe.errors import ParameterError
from roe.evaluation.rows import SIZE, Row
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
    if not down or not across or {*down} & {*across}:
        raise ParameterError("rows and columns each take a setting, and not the same one.")
    others = [name for name in (*table.hidden, SIZE, "Key") if name not in (*down, *across)]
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
        raise ParameterError(f"No row has all of the settings {[*down, *across]}.")
    lefts = _in_order(left for left, _ in cells)
    tops = _in_order(top for _, top in cells)
    columns = {name: table.columns[name] for name in down}
    columns |= {_heading(across, top): table.columns[measure] for top in tops}
    body = [[*left, *(cells.get((left, top), {}).get(measure) for top in tops)] for left in lefts]
    lines = {left: [cells[left, top] for top in tops if (left, top) in cells] for left in lefts}
    legend = " ".join([*_other_settings(lines, down, others), *outside])
    title = f"{measure} by {' and '.join(name for name in (*down, *across) if name != 'Family')}"
    return Table(title, columns, body, {down[0]: legend} if legend else {})


def _in_order(places: Iterable[Place]) -> list[Place]:
    """Sort numbers by size, and names as they first appear."""
    distinct = list(dict.fromkeys(places))
    axes = list(zip(*distinct, strict=True))

    def rank(place: Place) -> list[Cell]:
        return [a.index(v) if isinstance(v, str) else v for v, a in zip(place, axes, strict=True)]

    return sorted(distinct, key=rank)


def _heading(names: Sequence[str], place: Place) -> str:
    return ", ".join(
        str(value) if name in SELF_EXPLAINING else f"{name}={value}"
        for name, value in zip(names, place, strict=True)
    )


def _other_settings(
    lines: dict[Place, list[Record]], down: Sequence[str], others: Sequence[str]
) -> list[str]:
    """Say what the grid's axes do not: each line's other settings, from left to right."""
    having = defaultdict(list)
    for left, records in lines.items():
        settings = []
        for name in others:
            values = ["-" if record[name] is None else str(record[name]) for record in records]
            if set(values) - {"-", "none", "outside"}:
                value = values[0] if len(set(values)) == 1 else "/".join(values)
                settings.append(f"{value} key" if name == "Key" else _heading([name], (value,)))
        if settings:
            having[", ".join(settings)].append(_heading(down, left))
    if [len(names) for names in having.values()] == [len(lines)]:
        return [f"All: {text}." for text in having]
    return [f"{' and '.join(names)}: {text}." for text, names in having.items()]
