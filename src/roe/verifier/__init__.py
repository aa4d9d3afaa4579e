"""A whole verification system: recordings in, decisions out, and templates in an SQLite file."""

from roe.verifier.tables import UserStatus
from roe.verifier.verifier import Verifier

__all__ = ["UserStatus", "Verifier"]
