"""Fill a sensor's two-day outage, and draw the estimate beside the hidden readings.

    python examples/outage.py [-o outage.png]

The table is generated: twelve sensors in different units, which share a few patterns.
"""

import argparse

import numpy as np
from matplotlib.dates import DateFormatter, DayLocator
from matplotlib.figure import Figure

from subspan import LowRankImputer
from subspan.datasets import make_sensor_table

SENSOR, OUTAGE, SHOWN = "sensor_2", slice(110, 158), slice(72, 196)


def fill():
    """The sensor's hours, with its readings, the hidden ones, and the estimates and bounds."""
    readings = make_sensor_table(720, 12, observed=0.9, random_state=3)
    hours, truth = readings.index[OUTAGE], readings[SENSOR].copy()
    readings.loc[hours, SENSOR] = np.nan
    model = LowRankImputer(random_state=0).fit(readings)
    series = readings[SENSOR].to_frame("reading").assign(hidden=truth[hours])
    series.loc[hours, "estimate"] = model.predict_entries(hours, SENSOR)
    series.loc[hours, ["low", "high"]] = np.transpose(model.predict_interval(hours, SENSOR, 0.9))
    return series[SHOWN]


def draw(series):
    figure = Figure(figsize=(8, 2.2), layout="constrained")
    axes, hours = figure.subplots(), series.index
    axes.plot(hours, series["reading"], "o", color="0.2", markersize=2.5, label="Readings")
    axes.plot(hours, series["hidden"], "x", color="C1", markersize=4, label="Hidden readings")
    axes.plot(hours, series["estimate"], color="C0", label="Filled")
    axes.fill_between(hours, series["low"], series["high"], alpha=0.25, lw=0, label="90% interval")
    axes.xaxis.set(major_locator=DayLocator(), major_formatter=DateFormatter("%b %d"))
    axes.set(ylabel=SENSOR, xmargin=0.01)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    return figure


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("-o", "--output", default="outage.png")
    options = parser.parse_args(arguments)
    draw(fill()).savefig(options.output, dpi=110)


if __name__ == "__main__":
    main()
