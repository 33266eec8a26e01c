"""What can be recovered from data of a given size and quality, before any is collected."""

from subspan.theory.pca import (
    Recovery,
    debiased_amplitude,
    noise_edge,
    optimal_weights,
    pca_recovery,
    recovery_threshold,
)
from subspan.theory.simulation import simulate_pca
from subspan.theory.sources import SourceAdvice, advise_sources

__all__ = [
    "Recovery",
    "SourceAdvice",
    "advise_sources",
    "debiased_amplitude",
    "noise_edge",
    "optimal_weights",
    "pca_recovery",
    "recovery_threshold",
    "simulate_pca",
]
