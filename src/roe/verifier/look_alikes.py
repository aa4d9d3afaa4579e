"""Noticing that a point was adapted on people who are unlike the users."""

from __future__ import annotations

import warnings
from collections.abc import Collection

from scipy.special import bdtrc

from roe.templates import OperatingPoint

USERS_TRIED = 50
FEWEST_MATCHES = 3
# Some voices match more people than others do, so matches must be unlikely even at a higher FMR.
FMR_FACTOR = 5
UNLIKELY = 0.01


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
