"""Clustering of rows that lie near a union of subspaces."""

from subspan.cluster.active import ActiveSubspaceClustering
from subspan.cluster.subspaces import SubspaceClustering

__all__ = ["ActiveSubspaceClustering", "SubspaceClustering"]
