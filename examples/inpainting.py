"""Restore a photograph that has lost pixels: python examples/inpainting.py [-o FILE]

A picture is only roughly of low rank, and a row that is wholly lost leaves nothing to go on. The
matrix of its overlapping patches has neither fault.
"""

import argparse

import numpy as np
from matplotlib.cbook import get_sample_data
from matplotlib.figure import Figure
from matplotlib.image import imread
from scipy.ndimage import gaussian_filter

from subspan import NuclearNormCompletion, VariationalCompletion
from subspan.metrics import rmse


def by_patches(damaged: np.ndarray, side: int = 8, stride: int = 2) -> np.ndarray:
    """Complete a matrix with a patch in each row, and average each pixel's estimates."""
    numbers = np.arange(damaged.size).reshape(damaged.shape)
    windows = np.lib.stride_tricks.sliding_window_view(numbers, (side, side))
    pixels = windows[::stride, ::stride].reshape(-1, side**2)
    filled = VariationalCompletion(30, random_state=0).fit_transform(damaged.ravel()[pixels])
    totals, counts = (np.bincount(pixels.ravel(), weights) for weights in (filled.ravel(), None))
    return (totals / counts).reshape(damaged.shape)


def by_neighbours(damaged: np.ndarray) -> np.ndarray:
    """The baseline: a weighted mean of the pixels nearby."""
    seen = ~np.isnan(damaged)
    totals, weights = (
        gaussian_filter(a, 0.7, radius=5) for a in (np.nan_to_num(damaged), 1.0 * seen)
    )
    return np.where(seen, damaged, totals / weights)


def restore(picture: np.ndarray) -> dict[str, np.ndarray]:
    """The picture without half of its pixels and a few whole rows, and its restorations."""
    lost = np.random.default_rng(0).random(picture.shape) < 0.5
    lost[17::40] = True
    damaged = np.where(lost, np.nan, picture)
    return {
        "Damaged": damaged,
        "Mean of neighbours": by_neighbours(damaged),
        "The picture as a matrix": NuclearNormCompletion(random_state=0).fit_transform(damaged),
        "Its patches as a matrix": by_patches(damaged),
    }


def photograph(shrink: int) -> np.ndarray:
    """Matplotlib's portrait of Grace Hopper (US Navy, public domain), grey and with even sides."""
    with get_sample_data("grace_hopper.jpg") as file:
        grey = imread(file, "jpg").mean(axis=2) / 255
    n, m = (size // (2 * shrink) * 2 for size in grey.shape)
    return grey[: n * shrink, : m * shrink].reshape(n, shrink, m, shrink).mean(axis=(1, 3))


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shrink", type=int, default=3, help="divide the picture's sides by this")
    parser.add_argument("-o", "--output", default="inpainting.png")
    options = parser.parse_args(arguments)
    picture = photograph(options.shrink)
    versions = restore(picture)
    lost = np.isnan(versions["Damaged"])
    figure = Figure((9, 3.3), layout="constrained")
    for axes, (title, version) in zip(figure.subplots(1, 4), versions.items(), strict=True):
        error = rmse(picture[lost], version[lost])
        axes.imshow(version, "gray", vmin=0, vmax=1, interpolation="nearest")
        axes.set_title(title + ("\n" if np.isnan(error) else f"\nRMSE {error:.3f}"), size=10)
        axes.set_axis_off()
    figure.savefig(options.output, dpi=85)


if __name__ == "__main__":
    main()
