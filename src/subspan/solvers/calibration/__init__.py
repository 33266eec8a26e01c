"""Blind calibration: gains and offsets under which readings lie in a known subspace."""
