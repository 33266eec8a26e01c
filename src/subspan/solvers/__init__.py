"""Iterative methods on standardised cells. They know nothing of labels, units or frames."""
