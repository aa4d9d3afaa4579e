"""Reading a text file as lines and fields."""

from __future__ import annotations

import codecs
import csv
import filecmp
import math
import reprlib
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

from roe.errors import DataError

DELIMITERS = ("\t", ";", ",", "|", " ")  # the semicolon has priority: a comma may be decimal
SAMPLE_LINES = 30
TITLE_LINES = 30  # how far down a header may be
_CONTROL_BYTES = frozenset(range(1, 32)) - frozenset(b"\t\n\r\f\x1a")


def read_lines(path: Path, if_binary: str = "") -> list[str]:
    """Return the lines of a UTF-8 file. `if_binary` is the remedy if it is not text at all."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        if "\0" not in text:
            return text.split("\n")
        head = text[:1024].encode()
        where = f"{path}"
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        head = error.object[:1024]
        where = f"{path}, line {len(error.object[: error.start + 1].splitlines())}"
    if _CONTROL_BYTES.intersection(head) and not head.startswith(codecs.BOM_UTF16_LE):
        raise DataError(f"{path} is not a text file. {if_binary}".rstrip())
    raise DataError(f"{where}: this is not UTF-8 text. Save it as UTF-8.")


def is_blank(line: str) -> bool:
    """Tell whether a line holds nothing, or is a spreadsheet's empty row."""
    return not line.strip().strip(' \t,;|"\x1a')


def find_delimiter(lines: list[str], is_value: Callable[[str], bool]) -> str:
    """Return the delimiter that best cuts the last lines into fields, with a value among them."""
    rows = (line for line in reversed(lines) if not is_blank(line) and not line.startswith("# "))
    sample = list(islice(rows, SAMPLE_LINES))

    def merit(delimiter: str) -> tuple[int, int]:
        cut = [fields for line in sample if len(fields := split(line, delimiter)) > 1]
        return sum(any(map(is_value, row)) for row in cut), sum(len(row) > 2 for row in cut)

    return max(DELIMITERS, key=merit)


def parse_lines(lines: list[str], delimiter: str) -> Iterator[list[str]]:
    """Yield each line's fields, or raise `csv.Error` for broken quoting."""
    if delimiter == " ":
        if '"' not in "".join(lines):
            return map(str.split, lines)
        lines = [line.replace("\t", " ") for line in lines]
    stripped = map(str.rstrip, lines)
    return csv.reader(stripped, delimiter=delimiter, skipinitialspace=True, strict=True)


def split(line: str, delimiter: str) -> list[str]:
    """Split a line, leaving off empty fields at its end. Broken quoting gives no fields."""
    try:
        fields = [field.strip() for field in next(parse_lines([line], delimiter))]
    except csv.Error:
        return []
    while fields and not fields[-1]:
        fields.pop()
    return fields


def plain_heading(heading: object) -> str:
    """Return a heading without what is ignored in matching it: case and spaces."""
    return "".join(str(heading).lower().split())


def two_columns(path: Path) -> Iterator[tuple[int, str, str]]:
    """Yield each line's number, first word and rest, as in Kaldi's tables."""
    for number, line in enumerate(read_lines(path), 1):
        if is_blank(line):
            continue
        fields = line.strip().split(maxsplit=1)
        if len(fields) != 2:
            raise DataError(f"{path}, line {number}: expected two fields in {line[:200]!r}.")
        yield number, fields[0], fields[1]


def read_table(path: Path) -> dict[str, tuple[str, str]]:
    """Map each line's first field to (its location for messages, the rest of the line)."""
    table: dict[str, tuple[str, str]] = {}
    for number, name, rest in two_columns(path):
        where = f"{path}, line {number}"
        if table.setdefault(name, (where, rest))[1] != rest:
            raise DataError(f"{where}: {name} is listed twice, with different values.")
    if not table:
        raise DataError(f"{path} is empty.")
    return table


def read_utt2spk(path: Path) -> dict[str, str]:
    """Return each recording's speaker."""
    table = read_table(path)
    for where, speaker in table.values():
        if len(speaker.split()) > 1:
            raise DataError(f"{where}: this gives two speakers for one recording. Is this spk2utt?")
    return {name: speaker for name, (_, speaker) in table.items()}


def parse_number(text: str) -> float:
    """Return a finite number, written with a decimal point or comma."""
    try:
        number = float(text.replace(",", ".").replace("−", "-"))
    except ValueError:
        number = math.nan
    if "_" in text or not math.isfinite(number):
        raise DataError(f"{reprlib.repr(text)} is not a finite number.")
    return number


def parses(parse: Callable[[str], object], text: str) -> bool:
    """Tell whether a parser accepts a text."""
    try:
        parse(text)
    except DataError:
        return False
    return True


def check_unambiguous(written: Path, listing: Path) -> None:
    """Refuse a relative path to one file in the working directory, and another near the list."""
    if written.is_absolute() or not (here := Path.cwd() / written).is_file():
        return
    near = (folder / written for folder in listing.resolve().parents)
    there = next((path for path in near if path.is_file()), here)
    if not here.samefile(there) and not filecmp.cmp(here, there, shallow=False):
        raise DataError(
            f"{listing}: the relative path {written} names two different files, {here} and "
            f"{there}. Work from the folder that its paths start from, or make them absolute."
        )


def is_command(place: str) -> bool:
    """Tell whether Kaldi would run the second column of a line of an scp file."""
    return place.endswith("|") or place.startswith("|")
