"""The base of every result: printing, rendering in a notebook, and exports."""

from __future__ import annotations

import csv
import io
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from roe import __version__
from roe._checks import PathLike, as_list, as_path, shown
from roe._files import write_text
from roe.errors import ParameterError
from roe.reports import tables as markup
from roe.reports.latex import as_latex, escape_latex
from roe.reports.tables import Table


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """Tables with their notes, and the settings needed to repeat them.

    Each export returns its text and, given a path, also writes it there.

    Attributes
    ----------
    tables : sequence of Table
        The figures.
    notes : sequence of str
        Explanations and warnings that belong with the figures.
    settings : mapping
        Data, trials, schemes, seeds and versions. It never holds a secret key.
    """

    tables: Sequence[Table]
    notes: Sequence[str]
    settings: Mapping[str, Any]

    def to_markdown(self, path: PathLike | None = None) -> str:
        """Export as Markdown, with the settings in a code block."""
        parts = [*map(markup.as_markdown, self.tables), *map(markup.escape_markdown, self.notes)]
        return _deliver("\n\n".join([*parts, f"```json\n{self._settings_line()}\n```\n"]), path)

    def to_latex(
        self,
        path: PathLike | None = None,
        *,
        caption: str | None = None,
        label: str | None = None,
        columns: Sequence[str] | None = None,
        wide: bool = False,
        raw_caption: bool = False,
    ) -> str:
        """Export as LaTeX tables for booktabs, with the notes and settings in comments.

        Parameters
        ----------
        path : str or path, optional
            Where to write.
        caption, label : str, optional
            Plain text in place of the title, and a name such as "tab:eer". With several tables,
            the caption goes in front of each title, and the labels are numbered.
        columns : list of str, optional
            The columns to show, in order, such as ``["Scheme", "EER", "minDCF"]``. With several
            tables, one that lacks any of these columns keeps its usual ones.
        wide : bool
            Whether to span both columns of a paper, as ``table*``. By default a table fits one
            column, and an evaluation or a comparison shows only its main figures.
        raw_caption : bool
            Whether the caption is LaTeX, to be written as it is.
        """
        for name, text in (("caption", caption), ("label", label)):
            if not isinstance(text, str | None):
                raise ParameterError(f"{name} must be text, not {shown(text)}.")
        if caption is not None and not raw_caption:
            caption = escape_latex(caption)
        parts = [f"% {markup.one_line(line)}" for line in [*self.notes, self._settings_line()]]
        chosen = _columns_of_each(self.tables, columns)
        for number, (table, names) in enumerate(zip(self.tables, chosen, strict=True), 1):
            title = escape_latex(table.title)
            if len(self.tables) == 1:
                own_caption = title if caption is None else caption
                own_label = label
            else:
                own_caption = f"{caption}: {title}" if caption else title
                own_label = label and f"{label}-{number}"
            parts.append(as_latex(table, own_caption, own_label, names, wide))
        return _deliver("\n".join([*parts, ""]), path)

    def to_pandas(self) -> Any:
        """Return the first table as a ``pandas.DataFrame``; each of `tables` can do the same."""
        return self.tables[0].to_pandas()

    def to_csv(self, path: PathLike | None = None) -> str:
        """Export all rows as one CSV table, unrounded, each with its table's title and settings."""
        columns = [*dict.fromkeys(name for table in self.tables for name in table.columns)]
        text = io.StringIO()
        settings = self._settings_line()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(map(markup.escape_csv, [*columns, "Table", "Settings"]))
        for table in self.tables:
            for record in table.records():
                cells = [*map(record.get, columns), table.title, settings]
                writer.writerow(map(markup.escape_csv, cells))
        return _deliver(text.getvalue(), path)

    def to_json(self, path: PathLike | None = None) -> str:
        """Export as JSON, unrounded; a figure that is missing or infinite is null."""
        content = {
            "tables": [{"title": table.title, "rows": table.records()} for table in self.tables],
            "notes": list(self.notes),
            "settings": self._all_settings(),
        }
        return _deliver(json.dumps(_jsonable(content), indent=2) + "\n", path)

    def _all_settings(self) -> dict[str, Any]:
        from importlib.metadata import version

        versions = {"roe": __version__, "numpy": version("numpy")}
        return dict(_jsonable({**versions, **self.settings}))

    def _settings_line(self) -> str:
        return json.dumps(self._all_settings())

    def __repr__(self) -> str:
        notes = "\n".join(map(markup.one_line, self.notes))
        return "\n\n".join([*map(markup.as_text, self.tables), notes]).rstrip()

    def _repr_html_(self) -> str:
        notes = (f"<p>{markup.escape_html(note)}</p>" for note in self.notes)
        return "".join([*map(markup.as_html, self.tables), *notes])


def joint_notes(reports: Mapping[str, Report]) -> list[str]:
    """Return each note once. A note that only some reports have starts with their names."""
    notes = []
    for note in dict.fromkeys(note for report in reports.values() for note in report.notes):
        names = [name for name, report in reports.items() if note in report.notes]
        owners = ", ".join(filter(None, names)) if len(names) < len(reports) else ""
        notes.append(f"{owners}: {note}" if owners else note)
    return notes


def _columns_of_each(tables: Sequence[Table], columns: Any) -> list[list[str] | None]:
    """Return the columns' full names in each table, or None for a table that lacks any of them."""
    if columns is None:
        return [None] * len(tables)
    wanted = as_list(columns)
    if not wanted:
        raise ParameterError("columns is empty. Leave it out to get the usual ones.")
    found: list[list[str] | None] = []
    refusals = []
    for table in tables:
        try:
            found.append([table.full_name(name) for name in wanted])
        except ParameterError as error:
            found.append(None)
            refusals.append(error)
    if refusals and not any(found):
        raise refusals[0]
    return found


def _jsonable(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(name): _jsonable(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_jsonable(item) for item in value]
    if hasattr(value, "tolist"):
        return _jsonable(value.tolist())
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, str | int) else repr(value)


def _deliver(text: str, path: PathLike | None) -> str:
    if path is not None:
        write_text(as_path(path), text)
    return text
