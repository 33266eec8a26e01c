"""Trackers that follow a subspace through a stream of rows, in constant memory."""

from subspan.streaming.grouse import GROUSE
from subspan.streaming.petrels import PETRELS
from subspan.streaming.tracker import SubspaceTracker, Tracked

TRACKERS: dict[str, type[SubspaceTracker]] = {"petrels": PETRELS, "grouse": GROUSE}

__all__ = ["GROUSE", "PETRELS", "TRACKERS", "SubspaceTracker", "Tracked"]
