"""Evaluating, timing and auditing each scheme of a comparison."""

from __future__ import annotations

import timeit
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from roe._checks import jobs, real
from roe._embeddings import unit
from roe._work import quiet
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
    attributes : mapping of str to mapping, optional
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
        run in this process. The figures do not depend on it, except the timings.

    Returns
    -------
    Comparison
    """
    from tqdm import tqdm

    named = {} if schemes is None else name_schemes(schemes)
    if schemes is None or with_built_in:
        named = name_schemes([kind() for kind in standalone_schemes().values()]) | named
    if not named:
        raise ParameterError("schemes is empty. Leave it out to compare every built-in scheme.")
    effort = real(effort, "effort", 0, 100)
    labels = attributes or {"voice type": _voice_types(as_data(data))}
    options: dict[str, Any] = {"fmr": fmr, "seed": seed}
    run = partial(
        audit, data, sections=SECTIONS, attributes=labels, effort=effort, n_jobs=1, progress=False
    )
    audits = _audits(partial(run, **options), named, jobs(n_jobs))
    workers = n_jobs or (-1 if len(named) > 2 and all(map(is_builtin, named.values())) else None)
    done = dict(tqdm(audits, "Auditing", len(named), unit="scheme", disable=not progress))
    with quiet(not progress):
        accuracy = evaluate(
            data, named, scenarios=["stolen", "per-user"], n_jobs=workers, **options
        )
    times = {name: _seconds_to_hash(scheme, data) for name, scheme in named.items()}
    notes = [] if attributes else [VOICE_TYPE]
    return assemble(accuracy, {name: done[name] for name in named}, times, effort, notes)


def _audits(
    run: partial[Audit], named: Mapping[str, Scheme], n_jobs: int | None
) -> Iterator[tuple[str, Audit]]:
    """Yield each scheme's audit. Custom ones come first, since they may be refused."""
    from joblib import Parallel, delayed

    here = [name for name, scheme in named.items() if n_jobs is None and not is_builtin(scheme)]
    yield from ((name, run(named[name])) for name in here)
    others = [name for name in named if name not in here]
    workers = Parallel(n_jobs or (-1 if len(others) > 1 else 1), return_as="generator")
    yield from zip(others, workers(delayed(run)(named[name]) for name in others), strict=True)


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
