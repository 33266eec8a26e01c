import pytest

from subspan.io import read_table


@pytest.fixture
def save(tmp_path):
    """Write text or bytes to a file, exactly as given."""

    def save(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def read(save):
    """Read text or bytes as a file."""
    return lambda content, **options: read_table(save(content), **options)
