"""Revocable templates: enrol a voice, calibrate a threshold, verify a claim, change the key."""

from roe.templates.calibration import calibrate
from roe.templates.format import Template
from roe.templates.measurement import Rates
from roe.templates.operating_point import OperatingPoint
from roe.templates.verification import Decision, enroll, rekey, verify

__all__ = [
    "Decision",
    "OperatingPoint",
    "Rates",
    "Template",
    "calibrate",
    "enroll",
    "rekey",
    "verify",
]
