"""The schemes that come with roe. `roe.schemes` registers each of them.

A registered class is stored under its own name, and is trusted to check its input and leave it
unchanged. That holds for the class itself. Its subclasses are custom schemes.
"""

from __future__ import annotations

from typing import Any

REGISTRY: dict[type[Any], str] = {}  # each class's name in a table


def standalone_schemes() -> dict[str, type[Any]]:
    """Return, by name, the classes that can be made from their settings: all but fitted ones."""
    return {kind.__name__: kind for kind in REGISTRY if kind.__name__ != "Fitted"}
