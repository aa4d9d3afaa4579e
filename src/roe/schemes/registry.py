"""The schemes that come with roe. `roe.schemes` registers each of them.

A registered class is stored under its own name, and is trusted to check its input and leave it
unchanged. That holds for the class itself. Its subclasses are custom schemes.
"""

from __future__ import annotations

from typing import Any, NamedTuple


class Entry(NamedTuple):
    """A built-in scheme's name in a table, and whether it needs more than its description."""

    title: str
    wraps_another: bool


REGISTRY: dict[type[Any], Entry] = {}


def register(kind: type[Any], title: str | None = None, *, wraps_another: bool = False) -> None:
    """Add a built-in scheme."""
    REGISTRY[kind] = Entry(title or kind.__name__, wraps_another)


def standalone_schemes() -> dict[str, type[Any]]:
    """Return, by name, the classes that can be made from their settings."""
    return {kind.__name__: kind for kind, entry in REGISTRY.items() if not entry.wraps_another}
