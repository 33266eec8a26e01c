"""Calibration of sensors from their readings alone."""

from subspan.calibration.blind import BlindCalibration, CalibrationWarning

__all__ = ["BlindCalibration", "CalibrationWarning"]
