import pytest

collect_ignore = ["docs/docstrings.py"]  # It needs the dependency group "docs".


@pytest.fixture(autouse=True)
def _examples_run_in_an_empty_folder(request):
    """So the examples in docstrings and in the docs can write files under plain names."""
    if isinstance(request.node, pytest.DoctestItem):
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
