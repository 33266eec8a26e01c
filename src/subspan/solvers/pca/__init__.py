"""Probabilistic PCA with unequal noise and gaps, for real or complex samples.

Sample ``i`` is the row ``mean + z_i @ factors + noise``, with standard Gaussian scores ``z_i``. The
noise in feature ``j`` has variance ``row_noise[i] * column_noise[j]``.
"""
