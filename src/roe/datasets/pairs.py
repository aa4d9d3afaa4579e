"""Reading lines that each hold two ids and a label or a score, millions at a time."""

from __future__ import annotations

from array import array
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from roe._checks import Array
from roe.datasets.layouts import MAX_ID, PARSERS, Columns, Layout, find_layout
from roe.datasets.text import is_blank, read_lines, split
from roe.datasets.trials import renumber
from roe.errors import DataError

BLOCK_LINES = 8192


def read_pairs(path: Path, value: str, columns: Columns | None) -> tuple[Array, Array, Array]:
    """Return each line's label or score, the distinct ids, and each line's two places in them."""
    lines = read_lines(path)
    layout, start = find_layout(path, lines, value, columns)
    ids = _Numbering()
    values, ends, sides = array("d"), list[Array](), list[str]()
    header = lines[start - 1] if start else None
    for first in range(start, len(lines), BLOCK_LINES):
        block = lines[first : first + BLOCK_LINES]
        found = None if header in block else _at_once(block, layout)
        found = found or [*zip(*_one_by_one(path, block, first + 1, layout, header), strict=True)]
        if found:
            values.extend(found[0])
            ends.append(ids.number([*found[1], *found[2]]).reshape(2, -1).T)
            sides += found[3] if "side" in layout.roles else ()
    if not values:
        raise DataError(f"{path} holds no trials.")
    pairs = np.concatenate(ends)
    named = set(map(str.lower, set(sides))) - {""}
    # Under the heading "channel" may stand "tel" and "mic", which are not sides.
    if named - {"a"} and (
        columns is not None or named <= {"a", "b"} or named in ({"0", "1"}, {"1", "2"})
    ):
        probes = zip(pairs[:, 1].tolist(), sides, strict=True)
        pairs[:, 1] = ids.number([f"{ids.names[i]}-{side.lower()}" for i, side in probes])
    used, places = renumber(pairs.ravel(), len(ids.names))
    names = np.array(ids.names)[used]
    order = np.argsort(names)  # so that the result does not depend on the process's hashes
    return np.array(values), names[order], np.argsort(order).astype(np.int32)[places].reshape(-1, 2)


class _Numbering:
    """Numbers ids by their 64-bit hashes. A dict of so many would miss the cache at every id."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self._hashes, self._numbers = np.array([np.iinfo(np.int64).max]), np.array([-1], np.int32)

    def number(self, names: list[str]) -> Array:
        hashes, which = np.unique_inverse(np.fromiter(map(hash, names), np.int64, len(names)))
        places, example = np.searchsorted(self._hashes, hashes), np.empty(len(hashes), int)
        numbers, is_new = self._numbers[places], self._hashes[places] != hashes
        if is_new.any():
            example[which] = np.arange(len(names))
            numbers[is_new] = len(self.names) + np.arange(is_new.sum())
            self.names += [names[i] for i in example[is_new].tolist()]
            self._hashes = np.insert(self._hashes, places[is_new], hashes[is_new])
            self._numbers = np.insert(self._numbers, places[is_new], numbers[is_new])
        return np.asarray(numbers[which])


def _at_once(lines: list[str], layout: Layout) -> list[Sequence[Any]] | None:
    """Return the values, enrolments, probes and sides of lines that need nothing but splitting."""
    delimiter, roles = layout.delimiter, layout.roles
    text = f"{delimiter}\0{delimiter}".join(lines) + f"{delimiter}\0"  # NUL marks a line's end
    oddities = ['"', "#", *(gap for gap in " \t\xa0" if gap != delimiter), 2 * delimiter]
    fields, step = text.split(delimiter), len(roles) + 1
    is_plain = len(fields) == step * len(lines) and set(fields[step - 1 :: step]) == {"\0"}
    if not is_plain or "enroll" not in roles or any(odd in text for odd in oddities):
        return None
    if not fields[0] or max(map(len, lines)) > MAX_ID:
        return None
    own = {role: fields[i::step] for i, role in enumerate(roles)}
    try:
        parsed = {word: PARSERS[layout.value](word) for word in set(own[layout.value])}
    except DataError:
        return None
    values = list(map(parsed.__getitem__, own[layout.value]))
    return [values, own["enroll"], own["probe"], own.get("side", [])]


def _one_by_one(
    path: Path, lines: list[str], first: int, layout: Layout, header: str | None
) -> Iterator[tuple[float, str, str, str]]:
    for number, line in enumerate(lines, first):
        if is_blank(line) or line.startswith("# ") or line == header:
            continue
        try:
            yield layout.parse(line)
        except DataError as error:
            if not _is_remark(line, layout):
                where = f"{path}, line {number}"
                raise DataError(f"{where}: {error} It reads {line[:200]!r}.") from None


def _is_remark(line: str, layout: Layout) -> bool:
    """Tell a comment from a bad trial that starts with #, as an id or a spreadsheet's #N/A may."""
    looks_like_a_row = len(split(line, layout.delimiter)) >= 3
    return line.lstrip().startswith("#") and (not looks_like_a_row or layout.fits(line[1:]))
