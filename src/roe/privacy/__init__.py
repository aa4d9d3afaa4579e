"""Measurements of the ISO/IEC 24745 properties, for any scheme."""

from roe.privacy.attacks.leak import Leak
from roe.privacy.auditing import audit
from roe.privacy.claimant import Claimant
from roe.privacy.divergence import Unlinkability, unlinkability
from roe.privacy.inversion import invert
from roe.privacy.linkage import link_without_keys
from roe.privacy.report import Audit
from roe.privacy.revocability import Revocability
from roe.privacy.study import Attack

__all__ = [
    "Attack",
    "Audit",
    "Claimant",
    "Leak",
    "Revocability",
    "Unlinkability",
    "audit",
    "invert",
    "link_without_keys",
    "unlinkability",
]
