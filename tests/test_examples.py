import numpy as np
from matplotlib.image import imread

from examples import effective_rank


def test_links_raise_the_effective_rank(tmp_path):
    effective_rank.main(["--size", "60", "--rank", "3", "-o", str(tmp_path / "plot.png")])
    assert imread(tmp_path / "plot.png").std() > 0
    logistic, rounding = (axes.lines[0].get_ydata() for axes in effective_rank.draw(60, 3).axes)
    assert (np.diff(logistic) >= 0).all()
    assert logistic[0] <= 4 < logistic[-1]
    assert rounding.min() > 30
