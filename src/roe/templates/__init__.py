"""Revocable templates: enrol a voice, calibrate a threshold and verify a claim."""

from roe.templates.calibration import OperatingPoint, calibrate
from roe.templates.format import Template
from roe.templates.verification import Decision, enroll, verify

__all__ = ["Decision", "OperatingPoint", "Template", "calibrate", "enroll", "verify"]
