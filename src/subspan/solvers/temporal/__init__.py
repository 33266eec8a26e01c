"""Dependence in time, for tables whose rows are times. Arrays here have a row per column.

``rows`` and ``grid`` place the cells in time. After a ``power`` has evened out the noise, the
Gaussian ``process`` is ``cycles`` plus ``dynamics``: a sparse vector autoregression on a
``network`` of related columns, which ``learning`` fits. A ``blend`` corrects its estimates from the
``evidence`` around each gap and sizes their errors. ``rivals`` weighs it against the
model that ignores time. ``schedule`` runs a fit, and ``solution`` is the result.
"""
