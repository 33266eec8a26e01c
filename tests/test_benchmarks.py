import pytest

from benchmarks.__main__ import SUITES, main


@pytest.mark.parametrize("suite", SUITES)
def test_runs_at_a_tiny_size(suite, capsys):
    main([suite, "--tiny", "--sets", "ml-100k" if suite in ("ratings", "default") else "yeast"])
    lines = [line for line in capsys.readouterr().out.splitlines() if line.startswith("|")]
    assert len(lines) > 2
    assert len({line.count("|") for line in lines}) == 1
    assert not any(" nan " in line for line in lines if suite in ("ratings", "tables"))


def test_says_that_a_peer_is_missing(capsys):
    main(["als", "--tiny", "--rscript", "no-such-program"])
    assert "| libmf | not installed |" in capsys.readouterr().out
