"""Split a video from a still camera into its background and what moves in front of it.

    python examples/background.py [CLIP] [--method pcp] [--n-components N] [-o background.png]

CLIP is a .npy or .npz file of frames, or any video that imageio reads. Without a clip, the frames
are generated.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from subspan import RobustPCA


def generate(n_frames=60, height=48, width=64):
    """Noisy frames of three discs that cross a room while a light sweeps it, and the room alone."""
    rng = np.random.default_rng(0)
    time, y, x = np.ogrid[0 : 1 : n_frames * 1j, 0 : 1 : height * 1j, 0 : 1 : width * 1j]
    room = np.where(y > 0.6, 110 + 25 * ((x * 8 // 1 + y * 8 // 1) % 2), 170 - 60 * y)
    room = room - 60 * ((abs(x - 0.7) < 0.1) & (abs(y - 0.35) < 0.25))
    background = room * (1 + 0.25 * np.sin(7 * time) * (x - 0.3))
    frames = background
    for row, start, speed, grey in (0.7, 0, 1, 30), (0.45, 1.1, -1.3, 240), (0.2, -0.3, 1.5, 50):
        distance = np.hypot((x - start - speed * time) * width / height, y - row)
        frames = np.where(distance < 0.11, grey, frames)
    return frames + rng.normal(0, 2, frames.shape), background


def read(path):
    """Grey frames, as an array of frames by height by width."""
    if path.suffix == ".npz":
        with np.load(path) as archive:
            frames = archive["frames" if "frames" in archive else archive.files[0]]
    elif path.suffix == ".npy":
        frames = np.load(path)
    else:
        from imageio.v3 import imiter

        frames = np.array(list(imiter(path)))
    if frames.ndim not in (3, 4):
        raise ValueError(f"{path} has shape {frames.shape}, not frames by height by width")
    return frames[..., :3].mean(axis=3) if frames.ndim == 4 else frames


def separate(frames, **settings):
    """The background of each frame, and the foreground's difference from it."""
    model = RobustPCA(random_state=0, **settings).fit(frames.reshape(len(frames), -1))
    return model.low_rank().reshape(frames.shape), model.outliers().reshape(frames.shape)


def draw(frames, background, foreground):
    figure = Figure(figsize=(7.5, 7.8 * frames.shape[1] / frames.shape[2]), layout="constrained")
    grid, low, high = figure.subplots(3, 3), frames.min(), frames.max()
    for line, share in zip(grid, (0.25, 0.55, 0.9), strict=True):
        at = int(share * len(frames))
        line[0].imshow(frames[at], cmap="gray", vmin=low, vmax=high)
        line[1].imshow(background[at], cmap="gray", vmin=low, vmax=high)
        line[2].imshow(np.abs(foreground[at]), cmap="gray", vmin=0, vmax=(high - low) / 2)
        line[0].set_ylabel(f"Frame {at}")
    for axes in grid.flat:
        axes.set(xticks=[], yticks=[])
    for axes, title in zip(grid[0], ("Seen", "Background", "Foreground"), strict=True):
        axes.set_title(title)
    return figure


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("clip", nargs="?", type=Path)
    parser.add_argument("--method", choices=["factor", "pcp"], default="factor")
    parser.add_argument("--n-components", type=int, default=3, help="the rank of the background")
    parser.add_argument("-o", "--output", default="background.png")
    options = parser.parse_args(arguments)
    try:
        frames = read(options.clip) if options.clip else generate()[0]
    except ImportError:
        parser.error('to read this clip, pip install "imageio[pyav]"')
    except (OSError, ValueError) as error:
        parser.error(str(error))
    parts = separate(frames, method=options.method, n_components=options.n_components)
    draw(frames, *parts).savefig(options.output, dpi=80)


if __name__ == "__main__":
    main()
