import numpy as np
import pytest
from matplotlib.image import imread

from examples import compare_solvers, inpainting
from subspan.metrics import rmse


def test_patches_restore_a_picture_better_than_the_picture_as_a_matrix(tmp_path):
    picture = inpainting.photograph(12)
    errors = {name: rmse(picture, found) for name, found in inpainting.restore(picture).items()}
    assert errors["Its patches as a matrix"] < errors["The picture as a matrix"] < picture.std()
    inpainting.main(["--shrink", "25", "-o", str(tmp_path / "plot.png")])
    assert imread(tmp_path / "plot.png").std() > 0


def test_recovery_needs_more_cells_than_degrees_of_freedom():
    rates = compare_solvers.recovery_rates("LMaFit", 30, [2], [0.1, 0.7], trials=2)
    assert np.array_equal(rates, [[0, 1]])


@pytest.mark.parametrize("figure", ["phases", "times"])
def test_the_comparisons_are_drawn(figure, tmp_path):
    compare_solvers.main([figure, "--tiny", "-o", str(tmp_path / "plot.png")])
    assert imread(tmp_path / "plot.png").std() > 0
