"""Every public estimator, function and command, on generated inputs of several sizes and shapes.

Peers import this package under their own interpreter, so it imports nothing at the top.
"""


def everything(track, names: list[str]) -> None:
    """Everything public, on tiny, usual and ten-times inputs, beside the fastest peer."""
    from benchmarks.survey.running import survey
    from benchmarks.survey.tables import show_all

    show_all(survey(track, names))


SUITES = (everything,)
