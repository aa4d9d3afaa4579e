"""The types of the audit's sections, and the lines and tables that several share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple, TypeAlias

from roe.privacy.judge import MOST_VICTIMS, Attack, Judge
from roe.privacy.study import Study
from roe.reports.tables import Cell, Table

Curves: TypeAlias = Mapping[str, Mapping[int, Attack]]

RECOVERS = "the attack recovers the voice"
POPULATION_MEAN = "Population mean"
TRUTH = "The true embedding"
NOT_APPLICABLE = "not applicable"
OUTPUT = " (the map's output)"  # after the name of a method that estimates a fitted map's output
_ATTACK_COLUMNS = {
    "Cosine to truth": ".3f",
    "Passes this template %": ".0f",
    "Passes a renewed one %": ".0f",
    "Passes another session %": ".0f",
}


class Finding(NamedTuple):
    """A line of the summary. A verdict in capitals is a weakness."""

    subject: str
    verdict: str
    figure: str
    flagged_if: str


class Result(ABC):
    """The measurements of one section."""

    @abstractmethod
    def findings(self, study: Study) -> list[Finding]:
        """Return the section's lines of the summary."""

    @abstractmethod
    def tables(self, study: Study) -> list[Table]:
        """Return the section's tables of detail."""

    def legend(self) -> dict[str, str]:
        """Return sentences for the summary's legend, by the column that they explain."""
        return {}


class Step(NamedTuple):
    """A part of the audit. `run` takes the study, and the result of each step that it `needs`."""

    name: str
    run: Callable[..., object]
    cost: int  # its usual share of the time, for the progress bar
    needs: tuple[str, ...] = ()


def of_output(attack: Attack) -> Attack:
    """Return an attack that is marked as estimating a fitted map's output."""
    return replace(attack, method=attack.method + OUTPUT)


def stronger(on_embedding: Attack, on_output: Attack) -> Attack:
    """Return the stronger of the attacks on an embedding and on a fitted map's output."""
    return max(on_embedding, of_output(on_output), key=lambda one: (one.recovers, one.cosine))


def stronger_curve(
    on_embedding: Mapping[int, Attack], on_output: Mapping[int, Attack]
) -> dict[int, Attack]:
    """Return the stronger attack at each count."""
    return {count: stronger(attack, on_output[count]) for count, attack in on_embedding.items()}


def output_mark(attack: Attack) -> str:
    """Return the words that follow an attack's figure if it is of a fitted map's output."""
    return OUTPUT if attack.method.endswith(OUTPUT) else ""


def explain_recovers(judge: Judge) -> str:
    """Say what `Attack.recovers` means."""
    guess = judge.population_mean.cosine
    return (
        "An attack recovers the voice if it does clearly better than guessing the average voice, "
        f"whose cosine to the truth is {guess:.2f}: it must reach "
        f"{judge.needed:.2f}, and beat that guess for {100 * MOST_VICTIMS:g} % of the victims."
    )


def attack_table(title: str, attacks: Mapping[str, Attack | None]) -> Table:
    """Return one row for each attack."""
    rows = [(name, *_cells(attack)) for name, attack in attacks.items()]
    return Table(title, {"Attack": ""} | _ATTACK_COLUMNS, rows)


def curve_table(title: str, counted: str, curves: Curves, judge: Judge) -> Table:
    """Return a row for each attack and count, or for each run of counts that read the same."""
    rows: list[list[Cell]] = []
    for name, curve in curves.items():
        for _, run in groupby(curve.items(), lambda item: _as_shown(item[1])):
            (first, attack), *rest = run
            counts = f"{first} to {rest[-1][0]}" if rest else str(first)
            rows.append([name + output_mark(attack), counts, *_cells(attack)])
    rows.append([TRUTH, None, *_cells(judge.true_embedding)])
    return Table(title, {"Attack": "", counted: ""} | _ATTACK_COLUMNS, rows)


def _as_shown(attack: Attack) -> list[str]:
    return [output_mark(attack), *map(format, _cells(attack), _ATTACK_COLUMNS.values())]


def _cells(attack: Attack | None) -> tuple[Cell, ...]:
    if attack is None:
        return (None,) * len(_ATTACK_COLUMNS)
    return attack.cosine, 100 * attack.same, 100 * attack.renewed, 100 * attack.unprotected
