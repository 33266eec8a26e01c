"""Observed cells, factored matrices and the linear algebra on them."""
