"""A table of what is known about speakers or recordings, such as sex or emotion."""

from __future__ import annotations

from itertools import takewhile
from pathlib import Path

from roe._checks import PathLike, as_path, shown
from roe.datasets.readers import text
from roe.errors import DataError


def read_attributes(path: PathLike, column: str | None = None) -> dict[str, dict[str, str]]:
    """Read labels for `roe.compare_schemes`, the audit or ``result.by``, from a CSV file.

    Parameters
    ----------
    path : str or path
        A table that starts with its header. Its first column holds speakers or recording ids.
        LibriSpeech's SPEAKERS.TXT and CHAPTERS.TXT are read too.
    column : str, optional
        The one column to read; by default every column but the first.

    Returns
    -------
    dict of str to dict
        By heading, the label of each speaker or id. Headings and labels are in lower case, and an
        empty cell gives no label.
    """
    file = as_path(path)
    rows = _rows(file)
    headings = [heading.lower() for heading in rows[0][1][1:]] if rows else []
    if len(rows) < 2 or not headings or len(set(headings)) < len(headings):
        raise DataError(
            f"{file} must start with a header of different names, as in speaker,sex, and have rows."
        )
    if column is not None and str(column).lower() not in headings:
        raise DataError(f"{file} has no column {shown(column)}. Its first line has {headings}.")
    wanted = headings if column is None else [column.lower()]
    found: dict[str, dict[str, str]] = {heading: {} for heading in wanted}
    for number, fields in rows[1:]:
        name, *labels = fields or [""]
        if not name or len(labels) > len(headings):
            raise DataError(f"{file}, line {number}: this row does not fit the header.")
        for heading, label in zip(headings, map(str.lower, labels), strict=False):
            if not label or heading not in found:
                continue
            if found[heading].setdefault(name, label) != label:
                raise DataError(
                    f"{file}, line {number}: this gives {shown(name)} two labels for {heading}. "
                    "The first column must hold speakers or ids."
                )
    return found


def _rows(file: Path) -> list[tuple[int, list[str]]]:
    """Return the number and the fields of the header, and of each line after it."""
    numbered = enumerate(text.read_lines(file), 1)
    lines = [(number, line) for number, line in numbered if not text.is_blank(line)]
    comments = list(takewhile(lambda pair: pair[1].startswith(";"), lines))
    if comments and "|" in comments[-1][1]:
        # As in LibriSpeech: the last comment is the header, and the last column may hold bars.
        bars = comments[-1][1].rstrip("| \t").count("|")
        rows = [comments[-1], *(pair for pair in lines if not pair[1].startswith(";"))]
        cut = ((number, line.rstrip("| \t").split("|", bars)) for number, line in rows)
        return [(number, [field.strip() for field in fields]) for number, fields in cut]
    header = lines[0][1] if lines else ""
    delimiter = next((one for one in text.DELIMITERS[:-1] if one in header), ",")
    return [(number, text.split(line, delimiter)) for number, line in lines]
