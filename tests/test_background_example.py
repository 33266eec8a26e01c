import numpy as np
from matplotlib.image import imread

from examples import background


def test_finds_the_room_behind_the_discs(tmp_path):
    frames, room = background.generate(40, 18, 24)
    found, moving = background.separate(frames)
    assert np.sqrt(np.mean((found - room) ** 2)) < 1
    assert np.mean((moving != 0) == (np.abs(frames - room) > 12)) > 0.998

    np.savez(tmp_path / "clip.npz", frames=frames)
    background.main([str(tmp_path / "clip.npz"), "-o", str(tmp_path / "picture.png")])
    assert imread(tmp_path / "picture.png").std() > 0
