"""Evaluating, timing and auditing each scheme of a comparison."""

from __future__ import annotations

import math
import timeit
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from itertools import chain
from typing import Any

import numpy as np

from roe._checks import by_name, jobs, real
from roe._embeddings import unit
from roe._work import parallel, progress_bar, usual_processes
from roe.comparison.report import Comparison, assemble
from roe.datasets import Embeddings
from roe.datasets.embeddings import as_data, speaker_index
from roe.errors import ParameterError
from roe.evaluation import evaluate
from roe.evaluation.scoring import Schemes, name_schemes
from roe.keys import Key
from roe.privacy import Audit, audit
from roe.schemes import Scheme
from roe.schemes.description import is_builtin
from roe.schemes.registry import standalone_schemes

SECTIONS = ("linkage_without_keys", "irreversibility", "attributes")
VOICE_TYPE = (
    "No attribute was given. Voice type splits the speakers in halves, along the direction in "
    "which their embeddings differ most."
)


def compare_schemes(
    data: Embeddings,
    schemes: Schemes | None = None,
    *,
    attributes: Mapping[str, Mapping[str, Any]] | None = None,
    effort: float = 1.0,
    progress: bool = True,
    with_built_in: bool = False,
    fmr: float = 1e-3,
    seed: int = 0,
    n_jobs: int | None = None,
) -> Comparison:
    """Put schemes side by side on accuracy, size, speed, linkage, inversion and attributes.

    Parameters
    ----------
    data : Embeddings
        Of shape (n, dim), with speakers.
    schemes : Scheme, list of Scheme, or mapping of str to Scheme, optional
        What to compare; by default every built-in scheme. A mapping names the rows.
    attributes : mapping of str to mapping, or DataFrame, optional
        By name, such as "sex", the label of each speaker or of each recording's id. By default
        the speakers are split in halves, along the direction in which they differ most.
    effort : float
        Scales the attacks' work. 0.05 gives a quick look, which finds less.
    progress : bool
        Whether to show progress bars.
    with_built_in : bool
        Whether to put every built-in scheme before those that are given.
    fmr, seed
        As in `roe.privacy.audit`. Small data needs a higher fmr.
    n_jobs : int, optional
        How many of joblib's processes. By default built-in schemes use all cores, and custom ones
        run in this process. Only the timings depend on n_jobs.

    Returns
    -------
    Comparison
    """
    named = {} if schemes is None else name_schemes(schemes)
    if schemes is None or with_built_in:
        named = _after_built_in(named)
    if not named:
        raise ParameterError("schemes is empty. Leave it out to compare every built-in scheme.")
    effort = real(effort, "effort", 0, 100)
    attributes = {} if attributes is None else by_name(attributes, "attributes")
    labels = attributes or {"voice type": _voice_types(as_data(data))}
    options: dict[str, Any] = {"fmr": fmr, "seed": seed}
    run = partial(audit, as_data(data), sections=SECTIONS, attributes=labels, effort=effort)
    run = partial(run, n_jobs=1, progress=False, **options)
    # By default custom schemes stay in this process, since they may not be picklable.
    sent = {n: one for n, one in named.items() if jobs(n_jobs) or is_builtin(one)}
    kept = {n: one for n, one in named.items() if n not in sent}
    workers = n_jobs or usual_processes(len(sent))
    seconds = cache(lambda name: _seconds_to_hash(named[name], data))
    audits = chain(_audits(run, kept, 1, seconds), _audits(run, sent, workers, seconds))
    done = dict(progress_bar(progress, audits, "Auditing", len(named), unit="scheme"))
    options |= {"n_jobs": 1 if kept else workers, "progress": progress}
    accuracy = evaluate(data, named, scenarios=["stolen", "per-user"], **options)
    times = {name: seconds(name) for name in named}
    notes = [] if attributes else [VOICE_TYPE]
    return assemble(accuracy, {name: done[name] for name in named}, times, effort, notes)


def _after_built_in(named: Mapping[str, Scheme]) -> dict[str, Scheme]:
    """Return every built-in scheme, and then the given ones that differ from those."""
    built_in = name_schemes([kind() for kind in standalone_schemes().values()])
    if taken := [name for name in named if built_in.get(name, named[name]) != named[name]]:
        raise ParameterError(
            f"The name {taken[0]!r} is that of a built-in scheme's row. Give yours another, as in "
            '{"Mine": scheme}.'
        )
    return built_in | dict(named)


def _audits(
    run: partial[Audit],
    schemes: Mapping[str, Scheme],
    workers: int | None,
    seconds: Callable[[str], float],
) -> Iterator[tuple[str, Audit]]:
    """Yield each scheme's audit, the slowest first, so that the cores finish at about one time."""
    from joblib import delayed

    def slowness(name: str) -> float:  # a custom scheme is not run before the audit has checked it
        return seconds(name) if is_builtin(schemes[name]) else math.inf

    names = sorted(schemes, key=slowness, reverse=True)
    calls = (delayed(run)(schemes[name]) for name in names)
    yield from zip(names, parallel(workers)(calls), strict=True)


def _voice_types(data: Embeddings) -> dict[str, bool]:
    """Split the speakers in halves, along the direction in which their voices differ most."""
    x = unit(data.embeddings)
    who = speaker_index(data)
    means = np.stack([x[who == speaker].mean(axis=0) for speaker in range(who.max() + 1)])
    positions = np.linalg.svd(means - means.mean(axis=0), full_matrices=False)[0][:, 0]
    return dict(zip(data.ids, (positions > np.median(positions))[who], strict=True))


def _seconds_to_hash(scheme: Scheme, data: Embeddings) -> float:
    """Time one embedding as in an enrolment, with the key's expansion."""
    work = partial(scheme.hash, data.embeddings[0], Key.from_seed(0))
    return min(timeit.repeat(work, number=1, repeat=20))
