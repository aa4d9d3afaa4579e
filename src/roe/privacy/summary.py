"""The audit in a line for each property: the finding, its figure and the rule behind the word."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from roe.privacy import tables
from roe.privacy.claimant import RECOVERED
from roe.privacy.divergence import DEVIATIONS
from roe.privacy.study import Attack
from roe.reports.tables import Table

GAIN, MOST = 0.15, 0.75
EXCESS = 10  # times the FMR
SCORE_ATTEMPTS = 64
COLUMNS = {"Property": "", "Finding": "", "Figure": "", "Rule": ""}


def summary_table(found: Mapping[str, Any], mean: Attack, settings: Mapping[str, Any]) -> Table:
    """Return a line for each property that was measured. A finding in capitals is a weakness."""
    rule = (
        f"Recovers: goes {100 * GAIN:g} % of the way from the population mean's cosine, "
        f"{mean.cosine:.2f}, to 1, and beats the mean for {100 * MOST:g} % of the victims."
    )
    rows = list(_lines(found, mean, settings))
    return Table(f"Summary: {', '.join(settings['schemes'])}", COLUMNS, rows, {"Rule": rule})


def _lines(
    found: Mapping[str, Any], mean: Attack, settings: Mapping[str, Any]
) -> Iterator[tuple[str, ...]]:
    fmr = settings["fmr"]
    for field, holds in (("without_keys", "without keys"), ("with_keys", "with keys")):
        if links := found.get(field):
            one = links[tables.worst(links)]
            finding = "LINKABLE" if one.linkable else "no link found"
            rule = f"D_sys over {one.noise_limit:.3f}: chance + {DEVIATIONS} sd"
            yield f"Linkage {holds}", finding, f"D_sys {one.d_sys:.3f}", rule
    if inversions := found.get("irreversibility"):
        both = {
            "without the key": found["without_key"],
            "with the key": inversions[tables.INVERSION],
        }
        for holds, attack in both.items():
            finding = "INVERTIBLE" if _recovers(attack, mean) else "not inverted"
            figure = f"cosine {attack.cosine:.3f}, by {attack.method}"
            yield f"Inversion {holds}", finding, figure, "the estimate recovers the voice"
    if renewal := found.get("revocability"):
        share, limit = renewal.old_codes_accepted, min(EXCESS * fmr, 0.5)
        finding = "NOT REVOCABLE" if share > limit else "revocable"
        yield (
            "Renewal",
            finding,
            f"{100 * share:.2f} % of old codes pass",
            f"over {100 * limit:g} % pass",
        )
    elif "revocability" in found:
        yield "Renewal", tables.NOT_APPLICABLE, "-", "the scheme cannot match codes"
    if curve := found.get("side_information", {}).get(tables.SCORES):
        n = max(n for n in curve if n <= SCORE_ATTEMPTS)
        finding = "SCORES LEAK" if _recovers(curve[n], mean) else "no leak found"
        figure = f"cosine {curve[n].cosine:.3f} after {n} attempts"
        yield "Showing scores", finding, figure, "the estimate recovers the voice"
    if claimant := found.get("claimant"):
        share, limit = claimant.master_probes[10], min(3 * (1 - (1 - fmr) ** 10), 0.9)
        finding = "ABOVE THE FMR" if share > limit else "near the FMR"
        figure = f"10 pass {100 * share:.1f} % of templates"
        yield "Master probes", finding, figure, f"over {100 * limit:.1f} %: thrice the FMR's share"
        counts = claimant.attempts_to_pass, claimant.attempts_to_recover
        passes, recovers = (
            f"{n:,.0f}" if math.isfinite(n) else f"over {claimant.attempts:,}" for n in counts
        )
        finding = "DECISIONS LEAK" if math.isfinite(counts[1]) else "not recovered"
        figure = f"{passes} attempts to pass, {recovers} to recover"
        yield (
            "Unlimited attempts",
            finding,
            figure,
            f"a quarter of victims reach cosine {RECOVERED}",
        )


def _recovers(attack: Attack, mean: Attack) -> bool:
    is_near = attack.cosine - mean.cosine >= GAIN * (1 - mean.cosine)
    return is_near and bool(np.mean(attack.cosines > mean.cosines) >= MOST)
