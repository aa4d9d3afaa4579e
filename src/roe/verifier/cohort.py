"""Scoring a probe against the other users, whose templates stay open between attempts."""

from __future__ import annotations

from contextlib import suppress

from roe._checks import Array
from roe.errors import TemplateError
from roe.verifier.binding import Binding, OpenUser
from roe.verifier.database import User

TEMPLATES_EACH = 5  # the latest count, so that nobody's many recordings slow every attempt


class Cohort:
    """The open templates of the users who were last scored, by their stored bytes."""

    def __init__(self) -> None:
        self._open: dict[tuple[str, str, tuple[bytes, ...]], OpenUser] = {}

    def scores(self, users: list[User], binding: Binding, probe: Array) -> dict[str, float]:
        """Return a probe's score against each user whose templates are sound, in order."""
        scores = {}
        still_open = {}
        for user in users:
            latest = dict(list(user.templates.items())[-TEMPLATES_EACH:])
            identity = user.name, user.enrolment, tuple(latest.values())
            with suppress(TemplateError):
                opened = self._open.get(identity) or binding.open(user._replace(templates=latest))
                still_open[identity] = opened
                scores[user.name] = opened.score(probe)
        self._open = still_open
        return scores
