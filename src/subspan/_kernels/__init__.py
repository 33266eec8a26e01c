"""Compiled loops, each behind a wrapper that checks its arguments. The only importer of Numba."""
