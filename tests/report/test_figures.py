import io
import warnings

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.dates import date2num
from matplotlib.figure import Figure
from scipy.sparse import coo_array

from subspan import LowRankImputer, plot

FIGURES = [getattr(plot, name) for name in plot.__all__ if name != "Study"]


def names(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def test_figures_use_the_given_axes_and_change_no_settings(sensors):
    settings, figure = dict.copy(matplotlib.rcParams), Figure()
    for draw, ax in zip(FIGURES, figure.subplots(len(FIGURES)), strict=True):
        assert draw(sensors[0], ax=ax) is ax
        assert ax.has_data()
    assert len(figure.axes) == len(FIGURES)
    assert dict.copy(matplotlib.rcParams) == settings


def test_the_map_of_a_small_table_is_its_gaps(table):
    ax = plot.gaps(table)
    assert ax.figure.canvas.manager is None
    assert (ax.images[0].get_array() == np.isnan(table).T).all()


def test_the_map_is_in_time_and_marks_absent_rows():
    days = pd.to_datetime(["2024-01-05", "2024-01-01", "2024-01-02", "2024-01-03"])
    image = plot.gaps(pd.DataFrame({"a": [np.nan, 1, np.nan, 3]}, days)).images[0]
    assert image.get_array().tolist() == [[0, 1, 0, None, 1]]
    assert image.get_extent()[:2] == pytest.approx(date2num(days[[1, 0]]) + np.array([-0.5, 0.5]))


def test_a_huge_sparse_matrix_is_mapped_without_being_formed(rng):
    rows, columns = rng.integers(200_000, size=(2, 1000))
    shares = plot.gaps(coo_array((rng.random(1000), (rows, columns)), (200_000,) * 2)).images[0]
    assert shares.get_array().mean() == pytest.approx(1000 / 200_000**2)
    assert shares.get_array()[0, 0] == shares.get_array().max()


def test_noise_is_ranked_worst_first(sensors):
    study, table, _ = sensors
    ax = plot.noise(study, most=3)
    shares = pd.Series(np.sqrt(study.model.noise_variance_) / table.std(ddof=0))
    assert names(ax) == [*shares.nlargest(3).index, "median"]
    assert [bar.get_width() for bar in ax.patches] == pytest.approx(
        [*shares.nlargest(3), shares.median()]
    )


def test_faults_are_drawn_where_they_are(sensors):
    study, table, _ = sensors
    ax = plot.anomalies(study)
    assert names(ax) == ["sensor_3", "sensor_8"]
    [stuck] = ax.collections[1].get_segments()
    assert stuck == pytest.approx(np.column_stack([date2num(table.index[[200, 259]]), [0, 0]]))
    assert ax.lines[0].get_xydata() == pytest.approx(np.array([[date2num(table.index[300]), 1]]))


def test_labels_are_not_mathematics():
    labels = ["$x$", r"$\frac{$", "a_b"]
    ax = plot.gaps(pd.DataFrame([[1, np.nan, 3], [4, 5, 6]], columns=labels))
    with warnings.catch_warnings(action="error"):
        ax.figure.savefig(io.BytesIO(), format="png")
    assert names(ax) == labels


def test_figures_share_one_fit(table, monkeypatch):
    fits, fit = [], LowRankImputer.fit
    monkeypatch.setattr(LowRankImputer, "fit", lambda self, X: fits.append(X) or fit(self, X))
    study = plot.Study(table)
    plot.gaps(study)
    assert not fits
    for draw in FIGURES:
        draw(study)
    assert len(fits) == 1


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda study: plot.series(study, "ozone"), "no column 'ozone'"),
        (lambda study: plot.series(study, level=90), "level must lie between 0 and 1"),
        (lambda study: plot.noise(study, "sensors"), "axis must be one of"),
        (lambda _: plot.spectrum(np.eye(3)), "takes 100 values"),
        (lambda _: plot.gaps(np.full((3, 3), np.nan)), "has no values"),
    ],
)
def test_bad_requests_are_refused(sensors, draw, message):
    with pytest.raises(ValueError, match=message):
        draw(sensors[0])
