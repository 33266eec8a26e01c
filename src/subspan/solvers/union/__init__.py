"""Unions of subspaces: graphs propose clusters, and a mixture of subspaces refines them."""
