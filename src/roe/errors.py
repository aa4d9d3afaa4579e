"""The errors that roe raises for bad input."""

from __future__ import annotations

import re

__all__ = [
    "AudioError",
    "AuthenticationError",
    "DataError",
    "DependencyError",
    "EmbeddingError",
    "HolderError",
    "InvalidKeyError",
    "LockedError",
    "ModelError",
    "NoSpeechError",
    "ParameterError",
    "RoeError",
    "SchemeError",
    "TemplateError",
    "TooManyAttemptsError",
    "TwoVoicesError",
    "UnknownUserError",
]


MAX_WORD = 1000
MAX_MESSAGE = 16_000


def _bounded(message: object) -> object:
    """Truncate a message and any very long word in it, whatever input the message quotes."""
    if not isinstance(message, str):
        return message
    return re.sub(rf"(\S{{40}})\S{{{MAX_WORD},}}", r"\1...", message[:MAX_MESSAGE])


class RoeError(ValueError):
    """Base of every error about a caller's input; the message gives cause and remedy."""

    def __init__(self, *args: object) -> None:
        super().__init__(*map(_bounded, args))


class ParameterError(RoeError):
    """An argument has the wrong type, shape or range."""


class SchemeError(ParameterError, TypeError):
    """A custom scheme's parts do not fit together."""


class EmbeddingError(RoeError):
    """An embedding is constant, not finite or of the wrong shape."""


class AudioError(RoeError):
    """A recording is unreadable, damaged or past a limit."""


class NoSpeechError(AudioError):
    """A recording holds too little speech to identify anyone."""


class ModelError(RoeError):
    """An encoder's weights cannot be loaded, or are not the right ones."""


class InvalidKeyError(RoeError):
    """A key or key file is unusable."""


class TemplateError(RoeError):
    """Bytes are not a template that this release can read."""


class AuthenticationError(TemplateError):
    """A template was changed, or was made under another key or context."""


class UnknownUserError(RoeError, KeyError):
    """Nobody is enrolled in a `Verifier` under a name."""

    __str__ = Exception.__str__  # KeyError's would put the message in quotes


class LockedError(RoeError):
    """A user of a `Verifier` has failed too many times in a row, and waits for `unlock`."""


class TwoVoicesError(RoeError):
    """An enrolment seems to hold two people's voices, so nothing was stored."""


class HolderError(RoeError):
    """An exchange between a service and its key holder broke off, so nothing was decided."""


class TooManyAttemptsError(HolderError):
    """The key holder has reached one of its limits.

    Attributes
    ----------
    scope : {"context", "total", "rotation"}
        The limit reached: attempts in one context, attempts in all, or rotations of one template.
    retry_after : int
        The seconds until the limit allows another request.
    """

    def __init__(self, scope: str, retry_after: int) -> None:
        super().__init__(scope, retry_after)
        self.scope = scope
        self.retry_after = retry_after

    def __str__(self) -> str:
        cause = {
            "context": "This context has used up its attempts",
            "total": "The key holder has used up its attempts over all contexts",
            "rotation": "This template has been rotated too often",
        }[self.scope]
        return f"{cause}. Retry in {self.retry_after:,} seconds."


class DataError(RoeError):
    """A corpus, trial list, embeddings file or set of scores is unusable."""


class DependencyError(RoeError, ImportError):
    """A package that only some functions need is missing or broken."""
