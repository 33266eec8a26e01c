"""Tell moving bodies apart from tracked points with gaps, and fill the gaps.

    python examples/motion_segmentation.py [-o motion_segmentation.png]

Seen from afar, the tracks of one rigid body lie in a subspace of four dimensions. The three bodies
here overlap, so k-means fails. With too much noise, so does subspace clustering, until it may ask.
"""

import argparse

import numpy as np
from matplotlib.figure import Figure
from scipy.spatial.transform import Rotation
from sklearn.cluster import KMeans

from subspan import ActiveSubspaceClustering, SubspaceClustering
from subspan.metrics import mislabelled, rmse

N_BODIES, N_POINTS, N_FRAMES = 3, 60, 20


def make_tracks(rng):
    """A row for each point, holding x and y in each frame, and the body that it is on."""
    tracks, times = [], np.linspace(0, 1, N_FRAMES)
    for _ in range(N_BODIES):
        points = rng.uniform(-1, 1, (N_POINTS, 3))
        spin, drift, bend = 0.3 * rng.standard_normal((3, 3))
        frames = [
            Rotation.from_rotvec(t * spin).apply(points) + t * drift + t**2 * bend for t in times
        ]
        tracks.append(np.hstack([frame[:, :2] for frame in frames]))
    return np.vstack(tracks), np.repeat(np.arange(N_BODIES), N_POINTS)


def observe(tracks, noise, rng):
    """Add noise, and lose each point in three frames out of ten."""
    is_lost = (rng.random((len(tracks), N_FRAMES)) < 0.3).repeat(2, axis=1)
    return np.where(is_lost, np.nan, tracks + noise * rng.standard_normal(tracks.shape))


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("-o", "--output", default="motion_segmentation.png")
    options, rng = parser.parse_args(arguments), np.random.default_rng(0)
    tracks, bodies = make_tracks(rng)
    X = observe(tracks, 0.002, rng)
    model = SubspaceClustering(random_state=0).fit(X)
    filled, gaps = model.transform(X), np.isnan(X)
    print(f"{model.n_clusters_} bodies; gaps filled to {rmse(tracks[gaps], filled[gaps]):.4f}")
    found = {
        "k-means, with no gaps": KMeans(N_BODIES, random_state=0).fit_predict(tracks),
        "Subspace clustering": model.labels_,
    }

    active = ActiveSubspaceClustering(N_BODIES, random_state=0).fit(observe(tracks, 0.02, rng))
    found["10 times the noise"] = active.labels_
    found["And 60 questions"] = active.query(lambda i, j: bodies[i] == bodies[j], 60).labels_

    figure = Figure(figsize=(10, 2.9), layout="constrained")
    errors = {name: mislabelled(bodies, labels) for name, labels in found.items()}
    for axes, (name, labels) in zip(figure.subplots(1, 4), found.items(), strict=True):
        for track, label in zip(tracks, labels, strict=True):
            axes.plot(track[::2], track[1::2], color=f"C{label}", linewidth=0.8)
        axes.set(title=f"{name}\n{errors[name]:.0%} mislabelled", xticks=[], yticks=[])
        print(f"{name}: {errors[name]:.1%} mislabelled")
    figure.savefig(options.output, dpi=75)
    return errors


if __name__ == "__main__":
    main()
