"""Running every privacy measurement on one scheme."""

from __future__ import annotations

import numpy as np

from roe._checks import Array, real, whole
from roe.datasets import Embeddings
from roe.datasets.embeddings import as_data
from roe.evaluation.scoring import describe_schemes
from roe.keys import Key
from roe.privacy import report
from roe.privacy.inversion import MAX_DIM
from roe.privacy.linkage import link_with_keys, link_without_keys
from roe.privacy.multiplicity import WITH_KEYS, measure_multiplicity
from roe.privacy.revocability import measure_revocability
from roe.privacy.side_information import measure_side_information
from roe.privacy.study import Study
from roe.schemes import Scheme
from roe.schemes.base import as_scheme
from roe.schemes.identity import bits_per_code

INVERTED_PER_VICTIM = 5


def audit(
    data: Embeddings,
    scheme: Scheme,
    *,
    fmr: float = 1e-3,
    n_victims: int = 24,
    n_templates: int = 2400,
    max_leaked: int = 128,
    seed: int = 0,
) -> report.Audit:
    """Measure unlinkability, revocability, irreversibility, multiplicity and side information.

    Parameters
    ----------
    data : Embeddings
        Of shape (n, dim), with speakers. A third of the speakers at most are victims, and all
        that an attacker knows of voices comes from the others.
    scheme : Scheme
        Built in, or one's own.
    fmr : float
        Sets the thresholds at which estimates are accepted.
    n_victims : int
        Recordings attacked.
    n_templates : int
        Templates, each under a fresh key, that linkage without keys looks at.
    max_leaked : int
        Most templates of one person in the record-multiplicity attacks.
    seed : int
        Fixes the keys, the victims and the searches.

    Returns
    -------
    Audit
    """
    data, scheme, fmr = as_data(data), as_scheme(scheme), real(fmr, "fmr", 0, 1)
    whole(data.embeddings.shape[1], "dim", 2, MAX_DIM)
    n_templates, max_leaked = (
        whole(n_templates, "n_templates", 50),
        whole(max_leaked, "max_leaked", 1),
    )
    study = Study(data, scheme, whole(n_victims, "n_victims", 2), fmr, seed)
    without_keys, with_keys = _linkage_without_keys(study, n_templates), _linkage_with_keys(study)
    revocability = measure_revocability(study)
    counts = sorted({*(2**i for i in range(max_leaked.bit_length())), max_leaked})
    multiplicity = measure_multiplicity(study, counts)
    irreversibility = {
        report.INVERSION: multiplicity[WITH_KEYS][1],
        report.RANDOM_VOICE: study.judge(
            study.x[study.rng.choice(study.others, len(study.victims))]
        ),
        report.POPULATION_MEAN: study.judge(study.prior.mean),
        report.ONE_VALUE: study.judge(np.eye(1, study.x.shape[1])),
    }
    side_information = measure_side_information(study)
    tables = [
        report.linkage_table(without_keys, with_keys),
        report.revocability_table(revocability),
        report.attack_table("Irreversibility, given one template and its key", irreversibility),
        report.curve_table("Record multiplicity", multiplicity),
        report.curve_table("Side information, without the key", side_information),
        report.brute_force_table(_template_bits(study), fmr),
    ]
    settings = {
        "data": data.describe(),
        "schemes": describe_schemes({repr(scheme): scheme}),
        "fmr": fmr,
        "n_victims": n_victims,
        "n_templates": n_templates,
        "max_leaked": max_leaked,
        "seed": seed,
    }
    figures = without_keys, with_keys, revocability, irreversibility, multiplicity, side_information
    return report.Audit(tables, _notes(study, fmr), settings, *figures)


def _fresh_templates(study: Study, rows: Array, purpose: str) -> tuple[Array, list[Key]]:
    keys = [study.key(purpose, i) for i in range(len(rows))]
    hashed = [study.scheme.hash(study.x[row], key) for row, key in zip(rows, keys, strict=True)]
    return np.stack(hashed), keys


def _linkage_without_keys(study: Study, count: int) -> report.Links:
    rows = np.resize(study.sample(np.arange(len(study.x)), count), count)
    codes, _ = _fresh_templates(study, rows, "linkage")
    labels = study.speakers[rows], study.sessions[rows]
    return link_without_keys(study.scheme, codes, *labels, seed=study.seed)


def _linkage_with_keys(study: Study) -> report.Links:
    rows = study.sample(np.flatnonzero(study.is_victim), INVERTED_PER_VICTIM * len(study.victims))
    codes, keys = _fresh_templates(study, rows, "linkage with keys")
    estimates = [study.invert(c[None, None], [key]) for c, key in zip(codes, keys, strict=True)]
    labels = study.speakers[rows], study.sessions[rows]
    return link_with_keys(study.scheme, codes, keys, np.concatenate(estimates), labels, study.seed)


def _template_bits(study: Study) -> int:
    codes = study.scheme.hash(study.x[0], study.master)
    return len(codes) * bits_per_code(study.scheme, codes)


def _notes(study: Study, fmr: float) -> list[str]:
    tries = "Its sign is lost, so each guess is tried both ways: 2 attempts, for the baselines too."
    return [
        f"{study.scheme!r}, on {len(study.victims)} recordings of victims. "
        + (tries if len(study.signs) == 2 else "Each guess is 1 attempt."),
        f"Same, Renewed and Unprotected are acceptance rates at FMR {100 * fmr:g} %: against the "
        "attacked template, that embedding under a new key, and another recording by plain cosine.",
        "A floor is what shuffled labels give. All that the attacker knows is from other speakers.",
        "These attacks are lower bounds: a failure to invert or to link is no proof of safety.",
    ]
