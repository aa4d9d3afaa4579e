"""Checking the voice in an enrolment: that it is one person's, and unlike the other users'.

To find two voices, embeddings are ordered along their first principal direction, and cut into the
two sides that differ most. One person's two sides are still alike, and two people's are no more
alike than strangers.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Collection, Sequence

import numpy as np
from scipy.special import bdtrc

from roe._checks import Array
from roe._embeddings import unit
from roe.audio.waves import SAMPLE_RATE
from roe.calibration import OperatingPoint
from roe.errors import TwoVoicesError

FEWEST_SECONDS = 2  # on each side. With less, one person's sides differ as much as strangers do
USERS_TRIED = 50
FEWEST_MATCHES = 3
# Some voices match more people than others do, so matches must be unlikely even at a higher FMR.
FMR_FACTOR = 5
UNLIKELY = 0.01


def check_recording(wave: Array, embed: Callable[[Array], Array], limit: float, label: str) -> None:
    """Refuse preprocessed speech in which two people take turns."""
    seconds = np.array_split(np.asarray(wave), max(1, len(wave) // SAMPLE_RATE))
    pieces = [piece for piece in seconds if piece.min() < piece.max()]
    if len(pieces) < 2 * FEWEST_SECONDS:
        return
    sides = _two_sides(unit(np.stack([embed(piece) for piece in pieces])), FEWEST_SECONDS)
    first, second = (embed(np.concatenate([pieces[i] for i in side])) for side in sides)
    if unit(first) @ unit(second) < limit:
        raise TwoVoicesError(
            f"There seem to be two voices in {label}, and both could then log in. Record the user "
            "alone, in a quiet place."
        )


def check_recordings(x: Array, limit: float, labels: Sequence[str]) -> None:
    """Refuse embeddings if one of them, or one group, is as unlike the rest as a stranger."""
    if len(x) < 2:
        return
    x = unit(x)
    total = x.sum(axis=0)
    odd_one = int(np.argmin(np.vecdot(x, unit(total - x))))
    # If two people give several recordings each, every recording resembles the mean of the rest.
    for odd in ([odd_one], min(_two_sides(x, 1), key=len)):
        side = x[odd].sum(axis=0)
        if unit(side) @ unit(total - side) < limit:
            rest = np.delete(labels, odd)
            raise TwoVoicesError(
                f"The voice in {_listed([labels[i] for i in odd])} does not sound like the one in "
                f"{_listed(list(rest)) if len(rest) == len(odd) else 'the other recordings'}, and "
                "both could then log in. Give recordings of the user alone."
            )


def _two_sides(x: Array, fewest: int) -> tuple[Array, Array]:
    """Return the rows on each side of the cut that leaves the most variance between the sides."""
    centred = x - x.mean(axis=0)
    direction = np.linalg.svd(centred, full_matrices=False).Vh[0]
    order = np.argsort(centred @ direction)
    sizes = np.arange(fewest, len(x) - fewest + 1)
    sums = centred[order].cumsum(axis=0)[sizes - 1]
    between = np.sum(sums**2, axis=1) / (sizes * (len(x) - sizes))
    cut = sizes[between.argmax()]
    return np.sort(order[:cut]), np.sort(order[cut:])


def _listed(labels: list[str]) -> str:
    return ", ".join(labels[:5]) + (f" and {len(labels) - 5} more" if labels[5:] else "")


def warn_of_look_alikes(scores: Collection[float], point: OperatingPoint) -> None:
    """Warn if a new voice's scores against other users pass far more often than the FMR says."""
    assert point.reference is not None
    fmr = point.reference.fmr
    matches = sum(score >= point.threshold for score in scores)
    if matches < FEWEST_MATCHES:
        return
    if bdtrc(matches - 1, len(scores), min(1.0, FMR_FACTOR * fmr)) < UNLIKELY:
        warnings.warn(
            f"The new voice would pass as {matches} of {len(scores)} other users, at a point for "
            f"an FMR of {100 * fmr:.3g} %. Unless those accounts are this person's, strangers can "
            "log in: the sample given to adapt was not like the users. Call point.adapt with "
            "recordings of about ten users, and open the verifier with the new point.",
            stacklevel=3,
        )
