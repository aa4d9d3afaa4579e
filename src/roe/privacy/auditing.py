"""Running every privacy measurement on one scheme."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, TypeVar

import numpy as np

from roe._checks import Array, by_name, choices, jobs, named_functions, real, whole
from roe._work import parallel, progress_bar, usual_processes
from roe.datasets import Embeddings
from roe.datasets.embeddings import as_data, speaker_index
from roe.datasets.labels import look_up
from roe.errors import DataError, ParameterError
from roe.evaluation.scoring import describe_schemes, name_schemes
from roe.privacy.attacks.inversion import INVERSIONS, MAX_DIM
from roe.privacy.leak import Inversion, Linker
from roe.privacy.report import Audit, assemble
from roe.privacy.sections import KEYLESS, SECTIONS
from roe.privacy.sections.base import Step
from roe.privacy.study import Options, Study
from roe.schemes.base import Scheme, as_scheme
from roe.schemes.description import is_builtin

Value = TypeVar("Value")

WORTH_PROCESSES = 12  # effort times cost: about half of a default audit
WIDEST_STAGE = 3  # steps that can run side by side
PROGRESS = "Auditing: {percentage:3.0f}%|{bar}| {elapsed} so far, about {remaining} to go"


def audit(
    data: Embeddings,
    scheme: Scheme,
    *,
    attacks: Iterable[Inversion] | Mapping[str, Inversion] = (),
    linkers: Iterable[Linker] | Mapping[str, Linker] = (),
    attributes: Mapping[str, Mapping[str, Any]] | None = None,
    sections: str | Iterable[str] | None = None,
    fmr: float = 1e-3,
    n_enroll: int = 1,
    n_victims: int = 24,
    n_templates: int | None = None,
    max_leaked: int = 128,
    effort: float = 1.0,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Audit:
    """Attack a scheme in every way that applies, and report what it gives away.

    Parameters
    ----------
    data : Embeddings
        Of shape (n, dim), with speakers. A third of the speakers at most are victims, and all
        that an attacker knows of voices comes from the others.
    scheme : Scheme
        Built in, custom, or fitted on other speakers.
    attacks : list of functions, or mapping of str to function
        Custom inversions, to run beside roe's. Each takes a `Leak`.
    linkers : list of functions, or mapping of str to function
        Custom linkage functions. Like a scheme's ``match``, each takes two arrays of codes of shape
        (n_pairs, m), and returns a score for each pair.
    attributes : mapping of str to mapping, or DataFrame, optional
        By name, such as "sex", the label of each speaker or of each recording's id. A data frame
        has a column for each attribute, and the speakers or ids as its index.
    sections : list of str, optional
        Some of "linkage", "irreversibility", "revocability", "multiplicity", "side_information",
        "claimant" and "attributes"; by default all. Linkage and multiplicity also run
        irreversibility, and use its best method. "linkage_without_keys" is the half of linkage that
        needs no inversion.
    fmr : float
        Sets the thresholds at which estimates are accepted.
    n_enroll : int
        Recordings in each template, as a helper-data scheme is used. The attacks then aim at their
        average. Speakers with fewer are left out, and linkage needs speakers with twice as many.
    n_victims : int
        Templates attacked.
    n_templates : int, optional
        Templates, each under a fresh key, that linkage without keys looks at; by default 2,400,
        or fewer at a low effort.
    max_leaked : int
        Most templates of one person in the record-multiplicity attacks.
    effort : float
        Scales the attacks' work. A lower one is quicker, and finds less.
    seed : int
        Fixes the keys, the victims and the searches.
    n_jobs : int, optional
        For joblib. By default a long audit uses up to three processes, unless any code is custom.
        The figures do not depend on it.
    progress : bool
        Whether to show a progress bar.

    Returns
    -------
    Audit
    """
    whole(as_data(data).embeddings.shape[1], "dim", 2, MAX_DIM)
    if fitted_map := as_scheme(scheme).fitted_map:
        whole(fitted_map.shape[1], "The map's outputs", 2, MAX_DIM)
    n_enroll = whole(n_enroll, "n_enroll", 1)
    data = _enrollable(data, n_enroll)
    effort = real(effort, "effort", 0, 100)
    usual = max(400, int(2400 * min(1, 2 * effort)))
    options = Options(
        attacks=named_functions(attacks, "attack", INVERSIONS),
        linkers=named_functions(linkers, "linker", ()),
        attributes=_attributes(data, {} if attributes is None else attributes),
        fmr=real(fmr, "fmr", 0, 1),
        n_enroll=n_enroll,
        n_victims=whole(n_victims, "n_victims", 2),
        n_templates=usual if n_templates is None else whole(n_templates, "n_templates", 50),
        max_leaked=whole(max_leaked, "max_leaked", 1),
        effort=effort,
        seed=whole(seed, "seed", 0),
    )
    steps = _steps(sections, bool(options.attributes))
    total = 1 + sum(step.cost for step in steps)
    with progress_bar(progress, total=total, bar_format=PROGRESS, smoothing=0) as bar:
        study = _on_one_core(partial(Study.prepare, data, as_scheme(scheme), options))
        bar.update()
        done = _run(steps, study, jobs(n_jobs), bar)
    results = {section.name: done[section.name] for section in SECTIONS if section in steps}
    if "linkage" in results:  # which includes this one
        del results["linkage_without_keys"]
    settings = {
        "data": data.describe(),
        "schemes": describe_schemes(name_schemes(scheme)),
        "sections": list(results),
        # Of the attacks, linkers and attributes, only the names.
        **{n: list(v) if isinstance(v, Mapping) else v for n, v in vars(options).items()},
    }
    return assemble(study, results, settings)


def _steps(sections: str | Iterable[str] | None, has_attributes: bool) -> list[Step]:
    """Return the sections that are asked for, and the steps that they need."""
    known = [section.name for section in SECTIONS]
    if sections is None:
        names = [name for name in known if name != "attributes" or has_attributes]
    else:
        names = choices(sections, "sections", known)
    if "attributes" in names and not has_attributes:
        raise ParameterError('The section "attributes" needs attributes={"sex": {speaker: label}}.')
    steps = {step.name: step for step in (KEYLESS, *SECTIONS)}
    for name in names:  # the loop also visits the names that it appends
        names += steps[name].needs
    return [step for step in steps.values() if step.name in names]


def _run(steps: list[Step], study: Study, n_jobs: int | None, bar: Any) -> dict[str, Any]:
    """Return each step's result. Steps whose inputs are ready run in parallel."""
    from joblib import delayed

    workers = parallel(n_jobs or _usual_workers(steps, study))
    done: dict[str, Any] = {}
    while ready := _next_steps([step for step in steps if step.name not in done], done):
        calls = [partial(step.run, study, *(done[name] for name in step.needs)) for step in ready]
        for step, result in zip(ready, workers(map(delayed(_on_one_core), calls)), strict=True):
            done[step.name] = result
            bar.update(step.cost)
    return done


def _usual_workers(steps: list[Step], study: Study) -> int | None:
    """Use processes for a long audit, unless it has custom code, which may not be picklable."""
    options = study.options
    is_custom = options.attacks or options.linkers or not is_builtin(study.scheme)
    is_quick = options.effort * sum(step.cost for step in steps) < WORTH_PROCESSES
    return None if is_custom or is_quick else usual_processes(WIDEST_STAGE)


def _next_steps(left: list[Step], done: Mapping[str, Any]) -> list[Step]:
    """Return the steps to run now: the ready steps of a chain, and one independent step."""
    ready = [step for step in left if done.keys() >= {*step.needs}]
    chained = [step for step in ready if step.needs or step is KEYLESS]
    alone = [step for step in ready if step not in chained]
    return sorted(chained + alone[:1] if chained else alone, key=lambda step: -step.cost)


def _enrollable(data: Embeddings, n_enroll: int) -> Embeddings:
    """Return the recordings of the speakers who have enough for one enrolment."""
    speakers = speaker_index(data)
    is_kept = np.bincount(speakers)[speakers] >= n_enroll
    if not is_kept.any():
        raise DataError(f"No speaker has the n_enroll={n_enroll} recordings of one enrolment.")
    return data if is_kept.all() else data[is_kept]


def _attributes(data: Embeddings, attributes: Mapping[str, Any]) -> dict[str, Array]:
    """Return each attribute's label for every recording."""
    return {
        name: np.unique_inverse(look_up(data.ids, mapping, name, data.speakers))[1]
        for name, mapping in by_name(attributes, "attributes").items()
    }


def _on_one_core(work: Callable[[], Value]) -> Value:
    """Keep matrix products on one thread: their rounding, and so a search, depends on the count."""
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1, "blas"):
        return work()
