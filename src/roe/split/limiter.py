"""The key holder's rate limits, in moving windows.

There is one log of times for each context, for each ticket and for the total. All the limits read
these logs, so a count stays when the limits change.
"""

from __future__ import annotations

import math
import time
from collections.abc import Sequence

from roe._checks import import_extra, shown, whole
from roe.errors import ParameterError, TooManyAttemptsError
from roe.split.logs import Limit, open_logs

# The limit is per template, so a database of any size can be rotated, even with interruptions.
ROTATIONS = "20/day"


class Limiter:
    """Counts attempts and rotations. Each method returns None, or the reason to refuse."""

    def __init__(
        self,
        attempts: int | str | None,
        total: int | str | None,
        storage: str,
        key_ids: Sequence[str] = ("",),
    ) -> None:
        self._limits = {
            "context": _parse(attempts, "attempts"),
            "total": _parse(total, "total"),
            "rotation": _parse(ROTATIONS, "rotations"),
        }
        self._logs = open_logs(storage, key_ids)

    def count_attempt(self, label: bytes) -> TooManyAttemptsError | None:
        """Count an attempt, for its context and in the total. A refused one counts in neither."""
        return self._count({"context": f"context/{label.hex()}", "total": "total"})

    def count_rotation(self, ticket: bytes) -> TooManyAttemptsError | None:
        """Count one move of a template to the newest key."""
        return self._count({"rotation": f"rotation/{ticket.hex()}"})

    def _count(self, logs: dict[str, str]) -> TooManyAttemptsError | None:
        scopes = [scope for scope in logs if self._limits[scope]]
        waits = self._logs.add({logs[scope]: self._limits[scope] for scope in scopes}, time.time())
        if not any(waits):
            return None
        return TooManyAttemptsError(scopes[waits.index(max(waits))], math.ceil(max(waits)))


def _parse(limit: int | str | None, name: str) -> list[Limit]:
    if limit is None:
        return []
    text = limit if isinstance(limit, str) else f"{whole(limit, name, 1)}/hour"
    try:
        items = import_extra("limits", "split").parse_many(text)
    except ValueError:
        items = []
    if not items or any(item.amount < 1 for item in items):
        raise ParameterError(
            f'{name} must be a number for each hour, limits such as "5/hour;20/day", or None, '
            f"not {shown(limit)}."
        )
    return [Limit(item.amount, item.get_expiry()) for item in items]
