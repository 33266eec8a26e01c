"""The published completion methods. Each is a generator of steps on a ``Task``."""
