"""The layouts of trial lists and score files that roe knows. A new layout is a row in LAYOUTS."""

from __future__ import annotations

import re
import reprlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TypeAlias

from roe.datasets.readers.text import parse_number
from roe.errors import DataError, ParameterError

Columns: TypeAlias = Sequence[str | None] | Mapping[str | int, str | None]

MAX_ID = 4096
SPOOFED = -1
MORE = "..."  # stands for any further columns
VOCABULARIES = {  # the labels of a mated trial, and of a non-mated one
    "digits": (r"1([.,]0*)?(e[+-]?0+)?", r"0([.,]0*)?(e[+-]?0+)?"),
    "truth": ("true|yes", "false|no"),
    "words": ("target|tgt|mated|genuine|same", "non[-_]?(target|mated)|imp(ost[eo]r)?|different"),
}


@dataclass(frozen=True)
class Layout:
    """The role of each column in order or, in a file with a header, the heading of each role."""

    name: str
    order: Sequence[str | None] = ()
    headings: Mapping[str, str] = field(default_factory=dict)


def _in_order(name: str, roles: str) -> Layout:
    return Layout(name, order=roles.split())


def _headed(name: str, **headings: str) -> Layout:
    return Layout(name, headings=headings)


# A layout without a header serves read_scores if it has a score, and read_trials otherwise.
LAYOUTS = (
    _in_order("ESPnet", "enroll*probe label"),
    _in_order("ESPnet", "enroll*probe score label"),
    _in_order("VoxCeleb", "label enroll probe"),
    _in_order("Kaldi", "enroll probe label"),
    _in_order("Kaldi", "enroll probe score"),
    _in_order("VoxSRC", "score enroll probe"),
    _in_order("WeSpeaker", "enroll probe score label"),
    _in_order("WeSpeaker, normalised", "enroll probe score label number number number number"),
    _in_order("SpeechBrain, 3D-Speaker", "enroll probe label score"),
    _in_order("NIST SRE", "enroll probe side label ..."),
    _in_order("NIST SRE", "enroll probe side score"),
    _in_order("ASVspoof 2019", "enroll probe attack label"),
    _in_order("ASVspoof 5", "enroll probe sex attack label"),
    _headed("roe", enroll="enroll", probe="probe", side="side", label="label", score="score"),
    _headed("roe", enroll="enroll", probe="probe", side="side", label="target"),
    _headed(
        "NIST SRE",
        enroll="modelid",
        probe="segmentid",
        side="side",
        label="targettype",
        score="LLR",
    ),
    _headed(
        "NIST SRE16",
        enroll="modelid",
        probe="segment",
        side="side",
        label="targettype",
        score="LLR",
    ),
    _headed("SdSV", enroll="model-id", probe="evaluation-file-id", label="label", score="score"),
    _headed("ASVspoof 5", enroll="spk", probe="filename", label="asv-label"),
)


def layouts_for(value: str, columns: Columns | None) -> list[Layout]:
    """Return the layout that `columns` gives, or else all that hold `value`: "label" or "score"."""
    if columns is None:
        return [
            layout
            for layout in LAYOUTS
            if value in layout.headings
            or (layout.order and ("score" in layout.order) == (value == "score"))
        ]
    given = columns.values() if isinstance(columns, Mapping) else columns
    roles = list(given) if isinstance(given, Iterable) else []
    if not _are_roles(roles, value):
        if isinstance(columns, Mapping) and _are_roles(list(columns), value):
            corrected = {column: role for role, column in columns.items()}
            raise ParameterError(f"columns maps each column to its role. Pass columns={corrected}.")
        raise ParameterError(
            f"columns places enroll, probe, {value} and perhaps side. {advice(value)}"
        )
    if isinstance(columns, Mapping):
        numbers = [place for place in columns if isinstance(place, int) and place >= 0]
        if len(numbers) < len(columns):
            headings = {role: str(name) for name, role in columns.items() if role}
            return [Layout("given", headings=headings)]
        roles = [columns.get(place) for place in range(max(numbers) + 1)]
    order = ["given side" if role == "side" else role for role in roles]
    return [Layout("given", [*order, MORE])]


def _are_roles(names: Sequence[object], value: str) -> bool:
    given = sorted(str(name) for name in names if name is not None)
    return given in (sorted(["enroll", "probe", value, *side]) for side in ([], ["side"]))


def advice(value: str) -> str:
    """Return how to read a file in any layout."""
    return (
        "Under a header, pass "
        f"columns={{heading: 'enroll', heading: 'probe', heading: '{value}'}}. "
        f"Without one, give their order, as in columns=['enroll', None, 'probe', '{value}']."
    )


@lru_cache(maxsize=64)
def read_label(text: str) -> tuple[int, str]:
    """Return 1 for mated, 0 for non-mated or `SPOOFED`, and the label's vocabulary."""
    for vocabulary, patterns in VOCABULARIES.items():
        for value, pattern in zip((1, 0), patterns, strict=True):
            if re.fullmatch(pattern, text, re.IGNORECASE):
                return value, vocabulary
    if text.lower() == "spoof":
        return SPOOFED, "words"
    raise DataError(f"{reprlib.repr(text)} is not 1/0, target/nontarget, tgt/imp or true/false.")


def _read_id(text: str) -> str:
    if not 0 < len(text) <= MAX_ID:
        raise DataError(f"a recording's id is empty, or longer than {MAX_ID} characters.")
    return text


def _matching(pattern: str, meaning: str) -> Callable[[str], str]:
    def read(text: str) -> str:
        if not re.fullmatch(pattern, text, re.IGNORECASE):
            raise DataError(f"{reprlib.repr(text)} is not {meaning}.")
        return text

    return read


# What each role's fields must look like. That tells layouts of one width apart.
READERS: dict[str | None, Callable[[str], object]] = {
    "enroll": _read_id,
    "probe": _read_id,
    "enroll*probe": _matching(r"[^*]+\*[^*]+", "two ids joined by *"),
    "label": lambda text: read_label(text)[0],
    "score": parse_number,
    "number": parse_number,
    "side": _matching("[ab]", "the side a or b"),
    "given side": _matching(".+", "a side"),
    "sex": _matching("[fm]", "F or M"),
    "attack": _matching(r"bonafide|A\d+|[A-C]{2}", "bonafide or an attack"),
}
