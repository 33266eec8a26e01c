"""Limits, risks and bounds: what data of a given size and quality can tell."""

from subspan.theory.bounds import (
    bernstein_bound,
    bernstein_tail,
    gaussian_series_bound,
    gaussian_series_tail,
    matrix_variance,
    simulated_penalty,
    theoretical_penalty,
)
from subspan.theory.pca import (
    Recovery,
    debiased_amplitude,
    noise_edge,
    optimal_weights,
    pca_recovery,
    recovery_threshold,
)
from subspan.theory.risk import (
    cramer_rao_bound,
    james_stein_risk,
    least_squares_mse,
    least_squares_risk,
    low_rank_risk,
    ridge_degrees_of_freedom,
    ridge_mse,
    ridge_risk,
    subset_risk,
)
from subspan.theory.simulation import simulate_pca
from subspan.theory.sources import SourceAdvice, advise_sources

__all__ = [
    "Recovery",
    "SourceAdvice",
    "advise_sources",
    "bernstein_bound",
    "bernstein_tail",
    "cramer_rao_bound",
    "debiased_amplitude",
    "gaussian_series_bound",
    "gaussian_series_tail",
    "james_stein_risk",
    "least_squares_mse",
    "least_squares_risk",
    "low_rank_risk",
    "matrix_variance",
    "noise_edge",
    "optimal_weights",
    "pca_recovery",
    "recovery_threshold",
    "ridge_degrees_of_freedom",
    "ridge_mse",
    "ridge_risk",
    "simulate_pca",
    "simulated_penalty",
    "subset_risk",
    "theoretical_penalty",
]
