"""Figures that show what is in a data set. ``subspan report`` puts them on one page.

Each function takes anything that an estimator fits, or a ``Study`` of it, so that several figures
share one fit. It draws on the Matplotlib axes ``ax``, or else on a new figure that needs no
display, and returns the axes. Labels are shown as written, never as mathematics.

>>> from subspan import datasets, plot
>>> study = plot.Study(datasets.make_low_rank(100, 20, rank=3, noise=0.2, random_state=0)[0])
>>> plot.spectrum(study).figure.savefig("spectrum.png")
"""

from subspan.plot.accuracy import coverage, errors
from subspan.plot.faults import anomalies
from subspan.plot.filling import series
from subspan.plot.presence import gaps
from subspan.plot.sources import noise
from subspan.plot.structure import link, spectrum
from subspan.plot.study import Study

__all__ = [
    "Study",
    "anomalies",
    "coverage",
    "errors",
    "gaps",
    "link",
    "noise",
    "series",
    "spectrum",
]
