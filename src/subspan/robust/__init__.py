"""Low-rank structure under outliers, and the outliers themselves."""

from subspan.robust.anomalies import find_anomalies
from subspan.robust.pca import RobustPCA

__all__ = ["RobustPCA", "find_anomalies"]
