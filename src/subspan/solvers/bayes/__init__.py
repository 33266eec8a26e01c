"""The default model: a hierarchical factor model, sampled and then summarised.

``schedule`` runs a fit from start to end. It drives a ``chain`` of Gibbs sweeps under the
``priors``, with evidence from the ``pattern`` of observed cells; ``averaging`` folds the draws
into a ``posterior``, until ``stopping`` says enough; the ``verdict`` of held-out cells corrects
that; and the ``solution`` is what remains. ``screening`` decides whether there is a link.
"""
