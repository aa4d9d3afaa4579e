"""Verification between two parties, so that no machine holds enough to recover a voice.

The service has the recordings, the templates and a key. The key holder has another key, and stores
nothing else. This is the project's own extension, described in docs/two-parties.md. Nobody outside
the project has reviewed it.
"""

from roe.schemes.masked import Masked
from roe.split.format import SplitTemplate
from roe.split.holder import KeyHolder
from roe.split.service import enroll, rekey, verify

__all__ = ["KeyHolder", "Masked", "SplitTemplate", "enroll", "rekey", "verify"]
