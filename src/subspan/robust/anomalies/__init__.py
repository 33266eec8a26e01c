"""Suspicious cells, rows and sensors in a table."""

from subspan.robust.anomalies.search import find_anomalies

__all__ = ["find_anomalies"]
