"""Revocable templates: enrol a voice, verify a claim, change the key."""

from roe.calibration import Rates
from roe.templates.format import Template
from roe.templates.verification import Decision, enroll, rekey, verify

__all__ = ["Decision", "Rates", "Template", "enroll", "rekey", "verify"]
