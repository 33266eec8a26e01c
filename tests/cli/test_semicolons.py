import pytest


@pytest.mark.parametrize(
    "command",
    [
        "pca air.csv --n-components 2",
        "cluster air.csv --n-clusters 1 --n-components 2",
        "regress air.csv --target s0 --feature s1 --skip-gaps --predict air.csv",
        "anomalies air.csv",
        "calibrate air.csv --trusted-rows 60",
        "complete air.csv --method als -o filled.csv --filled -",
    ],
    ids=lambda command: command.split()[0],
)
def test_results_keep_the_semicolons_of_their_input(run, air, command):
    air.iloc[:, :8].to_csv("air.csv", sep=";", decimal=",")
    text = run(command).stdout
    assert ";" in text.splitlines()[0]
    assert "." not in text
