"""Sorting the rows of a sweep into lines."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from roe._checks import shown
from roe.errors import ParameterError
from roe.evaluation.rows import Row, prefixed, settings_of
from roe.schemes.description import title

MOST_LINES = 12  # as many as there are markers


def sweep_lines(
    rows: Sequence[Row], setting: str, by: Sequence[str] | None
) -> dict[str, list[Row]]:
    """Return each line's rows by its name, from left to right."""
    swept = {"m", "k"} if setting == "bytes" else {setting}
    points = [row for row in rows if isinstance(position(row, setting), int | float)]
    if not points and setting != "bytes":
        raise ParameterError(f"No scheme here has a number for its setting {shown(setting)}.")
    known = sorted({name for row in points for name in settings_of(row)})
    if set(by or ()) - set(known):
        raise ParameterError(f"by takes settings among {known}, not {shown(by)}.")
    lines = {}
    for family in _grouped(sorted(points, key=lambda row: position(row, setting)), ()):
        separating = _separating(family, setting, swept) if by is None else by
        for line in _grouped(family, separating):
            _check_one_row_each(line, setting, swept)
            lines[_name(line, swept)] = line
    count = len({line[0].name for line in lines.values()})
    if count > MOST_LINES:
        raise ParameterError(
            f"This would draw {count} lines, and only {MOST_LINES} can be told apart. The schemes "
            f"differ in {sorted(_varying(points) - swept)}. Say with by= which of these make a "
            "line, and hold the others fixed with rows=."
        )
    first_rows = {name: min(map(rows.index, line)) for name, line in lines.items()}
    return {name: lines[name] for name in sorted(lines, key=first_rows.__getitem__)}


def position(row: Row, setting: str) -> Any:
    """Return a row's place on the axis, or None."""
    return row.code_bytes if setting == "bytes" and row.identity else settings_of(row).get(setting)


def _separating(family: list[Row], setting: str, swept: set[str]) -> list[str]:
    """Return the settings that tell lines apart, less any that is a function of the swept one."""
    varying = _varying(family) - swept
    places = _grouped(family, sorted(swept))
    if setting == "bytes" or len(places) < 3:
        return sorted(varying)
    return sorted(
        name
        for name in varying
        if any(name in _varying(place) for place in places)
        or len(_grouped(family, [name])) < len(places)
    )


def _grouped(rows: Sequence[Row], names: Collection[str]) -> list[list[Row]]:
    """Group rows by their kind of scheme, source and key scenario, and by some settings."""
    groups = defaultdict(list)
    for row in rows:
        values = [settings_of(row).get(name) for name in names]
        groups[row.family, row.source, row.scenario, repr(values)].append(row)
    return list(groups.values())


def _varying(rows: Sequence[Row]) -> set[str]:
    each = [row.settings for row in rows]
    names = {name for settings in each for name in settings}
    return {name for name in names if len({repr(settings.get(name)) for settings in each}) > 1}


def _check_one_row_each(line: list[Row], setting: str, swept: set[str]) -> None:
    for place in _grouped(line, sorted(swept)):
        if others := sorted(_varying(place) - swept):
            raise ParameterError(
                f"A line would have several EERs at {setting}={position(place[0], setting)}, from "
                f"schemes that differ in {others}. Add that to by=, or hold it fixed with rows=."
            )


def _name(line: list[Row], swept: set[str]) -> str:
    first = line[0]
    if len(line) == 1:
        return first.label
    if all(row.name == first.name for row in line):  # one scheme, at several sizes of enrolment
        return replace(first, settings={}).label
    following = sorted(_varying(line) - swept)
    fixed = {n: value for n, value in first.settings.items() if n not in (*swept, *following)}
    name = title(first.family, fixed)
    for setting in following:
        name += f", {setting}=" + "/".join(str(settings_of(row).get(setting)) for row in line)
    return replace(first, name=prefixed(first.source, name), settings={}).label
