"""Thresholds: calibrating one on labelled speakers, adapting it to a channel, and measuring it."""

from roe.calibration.calibrating import calibrate
from roe.calibration.measurement import Rates
from roe.calibration.operating_point import OperatingPoint

__all__ = ["OperatingPoint", "Rates", "calibrate"]
