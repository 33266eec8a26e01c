"""Reduced-rank ridge regression: one fit, the choice of its settings, and gaps in the responses."""
