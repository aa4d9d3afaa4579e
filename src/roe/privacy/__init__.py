"""Measurements of the ISO/IEC 24745 properties, for any scheme."""

from roe.privacy.attacks.inversion import invert
from roe.privacy.attacks.linkers import link_without_keys
from roe.privacy.auditing import audit
from roe.privacy.divergence import Unlinkability, unlinkability
from roe.privacy.judge import Attack
from roe.privacy.leak import Leak
from roe.privacy.report import Audit
from roe.privacy.sections.attributes import AttributeLeakage
from roe.privacy.sections.claimant import Claimant
from roe.privacy.sections.revocability import Revocability

__all__ = [
    "Attack",
    "AttributeLeakage",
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
