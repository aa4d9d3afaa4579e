"""The robustness experiment: clean enrolments against noisy, reverberant or telephone probes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from roe._checks import Array, PathLike, real
from roe.audio import add_noise
from roe.datasets import Corpus, Trials, embed, make_trials
from roe.encoders import Encoder
from roe.evaluation.results import Evaluation
from roe.evaluation.rows import UNPROTECTED
from roe.evaluation.scoring import Schemes, name_schemes
from roe.evaluation.tabulation import tie_notes
from roe.evaluation.verification import evaluate
from roe.reports import plots
from roe.reports.report import Report
from roe.reports.tables import Table

CLEAN = "Clean"


@dataclass(frozen=True, eq=False, repr=False)
class Robustness(Report):
    """Error rates under each kind of degradation. It exports as any `Report`.

    Attributes
    ----------
    results : mapping of str to Evaluation
        By condition: "Clean", "SNR 10 dB" and so on.
    snrs : sequence of float
        The ratios, in dB.
    """

    results: Mapping[str, Evaluation]
    snrs: Sequence[float]

    def plot_snr(self, ax: Any = None, *, rows: Iterable[Any] | None = None) -> Any:
        """Draw EER against SNR, with `ax` and `rows` as in `plot_det`; return the Axes."""
        clean = self.results[CLEAN]
        chosen = clean.select(rows)
        noisy = [self.results[_name(snr)] for snr in self.snrs]
        series = {
            row.name: (self.snrs, [100 * result[row.name].eer for result in noisy])
            for row in chosen
        }
        baselines = [row.name for row in chosen if row.scenario == UNPROTECTED]
        labels = "SNR of the probe (dB)", "EER (%)"
        return plots.lines(series, *labels, baselines=baselines, styles=clean.styles(), ax=ax)


def robustness(
    corpus: Corpus,
    encoder: Encoder,
    schemes: Schemes,
    trials: Trials | None = None,
    *,
    snrs: Sequence[float] = (30, 20, 10, 5),
    channels: Mapping[str, Callable[[Array], Array]] | None = None,
    n_keys: int = 3,
    seed: int = 0,
    cache: PathLike | bool = False,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Robustness:
    """Measure EER when the probes are degraded before preprocessing and enrolments are clean.

    Parameters
    ----------
    corpus, encoder, cache, progress
        As in `roe.datasets.embed`.
    schemes, n_keys, seed, n_jobs
        As in `roe.evaluate`.
    trials : Trials, optional
        By default the corpus's own, or else ``make_trials``.
    snrs : sequence of float
        Ratios at which white noise is added, in dB.
    channels : mapping of str to callable, optional
        Other conditions, each a function of a 16 kHz waveform, such as `roe.audio.telephone`.

    Returns
    -------
    Robustness
        Its table counts the recordings that were refused; their trials are left out.
    """
    named = name_schemes(schemes)
    snrs = sorted(real(snr, "snr") for snr in snrs)
    noises = {_name(snr): partial(add_noise, snr_db=snr, seed=seed) for snr in reversed(snrs)}
    run = partial(embed, corpus, encoder, cache=cache, n_jobs=n_jobs, progress=progress)
    clean = run()
    trials = trials or corpus.trials or make_trials(clean, seed=seed)
    trials.locate(corpus.ids, corpus.ids, corpus.name)
    measure = partial(
        evaluate, clean, named, n_keys=n_keys, seed=seed, n_jobs=n_jobs, progress=progress
    )
    results = {}
    cells = []
    for name, degrade in {CLEAN: None, **noises, **(channels or {})}.items():
        probes = clean if degrade is None else run(degrade=degrade)
        usable = trials.restricted_to(clean.ids, probes.ids)
        results[name] = measure(usable, probes=probes)
        cells.append([*(100 * row.eer for row in results[name].rows), len(probes.unusable)])
    *eers, refused = zip(*cells, strict=True)
    rows = [(row.name, *eer) for row, eer in zip(results[CLEAN].rows, eers, strict=True)]
    table = Table(
        "EER (%) with degraded probes", {"Scheme": ""} | dict.fromkeys(results, ".2f"), rows
    )
    counts = ", ".join(f"{name}: {n}" for name, n in zip(results, refused, strict=True) if n)
    notes = [f"Recordings refused, whose trials are left out: {counts or 'none'}."]
    notes += [f"{name}: {note}" for name, one in results.items() for note in tie_notes(one.rows)]
    settings = {**results[CLEAN].settings, "snrs": snrs, "channels": list(channels or {})}
    return Robustness([table], notes, settings, results, snrs)


def _name(snr: float) -> str:
    return f"SNR {snr:g} dB"
