"""Principal components of data whose quality is unequal."""

from subspan.decomposition.heteroscedastic import HeteroscedasticPCA
from subspan.decomposition.weighted import WeightedPCA

__all__ = ["HeteroscedasticPCA", "WeightedPCA"]
