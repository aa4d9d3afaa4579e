"""Reading trial lists: VoxCeleb's, Kaldi's, VOiCES's and CSV with a header."""

import csv
import re
import reprlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from roe.datasets.text import read_lines
from roe.datasets.trials import Trials
from roe.errors import DataError
from roe.errors.checks import PathLike, as_path

MATED = re.compile(r"1([.,]0*)?(e[+-]?0+)?|target|tgt|true|yes|mated|genuine|same", re.IGNORECASE)
NON_MATED = re.compile(
    r"0([.,]0*)?(e[+-]?0+)?|non[-_]?(target|mated)|imp(ost[eo]r)?|false|no|different", re.IGNORECASE
)
COLUMNS = {
    "label": r"(is)?(label|target|targettype|mated|same|samespeaker|key|class|groundtruth)",
    "enroll": r"(enroll?(ment)?|model|ref(erence)?)(id|file|path|wav|utt)?|(utt|file|path|wav)[1a]",
    "probe": r"(probe|test|segment)(id|file|path|wav|utt)?|(utt|file|path|wav)[2b]",
}
DELIMITERS = ("\t", ",", ";", "|", " ")
TITLE_LINES = 30  # how far down a header may be
MAX_ID = 4096


@dataclass(frozen=True)
class _Layout:
    delimiter: str
    label: int
    enroll: int
    probe: int
    width: int = 3


def read_trials(path: PathLike) -> Trials:
    """Read a trial list.

    Parameters
    ----------
    path : str or path
        UTF-8 text with a trial on each line: "label enroll probe" as VoxCeleb has it, "enroll
        probe label" as Kaldi and VOiCES have it, or CSV whose header names the columns label,
        enroll and probe. Labels are 1/0, target/nontarget, tgt/imp or true/false.

    Returns
    -------
    Trials
    """
    path = as_path(path)
    lines = [(n, line) for n, line in read_lines(path) if line.strip(' \t,;|"\x1a')]
    layout, lines = _find_layout(path, lines)
    ids: dict[str, int] = {}
    labels, pairs = [], []
    for number, line in lines:
        if line.startswith("# "):
            continue
        try:
            label, *names = _trial(line, layout)
        except DataError as error:
            if _is_remark(line, layout):
                continue
            raise DataError(f"{path}, line {number}: {error} It reads {line[:200]!r}.") from None
        labels.append(label)
        pairs += [ids.setdefault(str(name), len(ids)) for name in names]
    if not labels:
        raise DataError(f"{path} holds no trials.")
    enrolments, indices = np.arange(len(ids))[:, None], np.array(pairs, np.int32).reshape(-1, 2)
    return Trials._compact(np.array(labels), np.array(list(ids)), enrolments, indices, path.name)


def _find_layout(path: Path, lines: list[tuple[int, str]]) -> tuple[_Layout, list[tuple[int, str]]]:
    """Return the layout, and the lines below the header if there is one."""
    for position, (_, line) in enumerate(lines[:TITLE_LINES]):
        for delimiter in DELIMITERS:
            if layout := _header(_fields(line.removeprefix("#"), delimiter), delimiter):
                return layout, lines[position + 1 :]
        if not line.startswith("#") and (layouts := _layouts_of(line)):
            return _settle(path, layouts, lines), lines
    if not lines:
        raise DataError(f"{path} holds no trials.")
    raise DataError(
        f"{path}, line {lines[0][0]}: expected 'label enroll probe', 'enroll probe label' or a "
        f"header that names label, enroll and probe. It reads {lines[0][1][:200]!r}."
    )


def _header(fields: list[str], delimiter: str) -> _Layout | None:
    names = [re.sub(r"[\s_-]", "", field.lower()) for field in fields]
    found = {
        role: [i for i, name in enumerate(names) if re.fullmatch(pattern, name)]
        for role, pattern in COLUMNS.items()
    }
    if len(found["label"]) != 1:
        return None
    label = found["label"][0]
    if len(found["enroll"]) == len(found["probe"]) == 1:
        return _Layout(delimiter, label, found["enroll"][0], found["probe"][0], len(fields))
    others = [i for i, name in enumerate(names) if name and i != label]
    if len(others) == 2 and names[label] == "label" and delimiter != " ":
        in_order = others[0] not in found["probe"] and others[1] not in found["enroll"]
        enroll, probe = others if in_order else reversed(others)
        return _Layout(delimiter, label, enroll, probe, len(fields))
    return None


def _layouts_of(line: str) -> list[_Layout]:
    """Return the ways in which a line reads as a trial, under the first delimiter that fits."""
    for delimiter in DELIMITERS:
        layouts = [_Layout(delimiter, 0, 1, 2), _Layout(delimiter, 2, 0, 1)]
        if fitting := [layout for layout in layouts if _fits(line, layout)]:
            return fitting
    return []


def _settle(path: Path, layouts: list[_Layout], lines: list[tuple[int, str]]) -> _Layout:
    for _, line in lines:
        if len(fitting := [layout for layout in layouts if _fits(line, layout)]) == 1:
            return fitting[0]
    raise DataError(
        f"{path}: both the first and the last column could be the labels. Add a header that "
        "names label, enroll and probe."
    )


def _fits(line: str, layout: _Layout) -> bool:
    try:
        return bool(_trial(line, layout))
    except DataError:
        return False


def _trial(line: str, layout: _Layout) -> tuple[bool, str, str]:
    fields = _fields(line, layout.delimiter)
    if not max(layout.label, layout.enroll, layout.probe) < len(fields) <= layout.width:
        raise DataError(f"expected {layout.width} fields, and found {len(fields)}.")
    label, names = fields[layout.label], (fields[layout.enroll], fields[layout.probe])
    mated = bool(MATED.fullmatch(label))
    if not mated and not NON_MATED.fullmatch(label):
        raise DataError(
            f"{reprlib.repr(label)} is not 1/0, target/nontarget, tgt/imp or true/false."
        )
    if not all(0 < len(name) <= MAX_ID for name in names):
        raise DataError(f"a recording's id is empty, or longer than {MAX_ID} characters.")
    return mated, *names


def _fields(line: str, delimiter: str) -> list[str]:
    """Split a line, leaving off empty fields at its end; broken quoting gives no fields."""
    if delimiter == " ":
        line = " ".join(line.split()) if '"' not in line else line.strip().replace("\t", " ")
    try:
        reader = csv.reader(
            [line.rstrip()], delimiter=delimiter, skipinitialspace=True, strict=True
        )
        fields = [field.strip() for field in next(reader)]
    except csv.Error:
        return []
    while fields and not fields[-1]:
        fields.pop()
    return fields


def _is_remark(line: str, layout: _Layout) -> bool:
    """Tell a comment from a bad trial that starts with #, as an id or a spreadsheet's #N/A may."""
    looks_like_a_row = len(_fields(line, layout.delimiter)) >= 3
    return line.lstrip().startswith("#") and (not looks_like_a_row or _fits(line[1:], layout))
