"""Compression of Gaussians to tables: codebooks, discretization, clustering and byte budgets."""
