"""Dependence in time, for tables whose rows are times. Arrays here have a row per column.

``grid`` places the rows in time. ``dynamics`` is a sparse vector autoregression on the ``network``
of related columns, which ``learning`` fits after ``power`` has evened out the noise and ``cycles``
has removed the calendar. ``blend`` corrects its estimates from the ``evidence`` around each gap and
sizes their errors. ``schedule`` runs a fit from start to end, and ``solution`` is the result.
"""
