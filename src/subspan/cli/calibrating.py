"""``subspan calibrate``."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from subspan.cli import options
from subspan.cli.progress import showing_progress
from subspan.cli.terminal import counted, span, tell

if TYPE_CHECKING:
    from subspan import BlindCalibration
    from subspan.io import Table


def calibrate(
    file: options.DataFile,
    *,
    trusted: Annotated[
        Path | None, Option(metavar="FILE", help="Readings from when the sensors were right.")
    ] = None,
    trusted_rows: Annotated[
        int | None, Option(metavar="N", help="The first N rows of FILE are such readings.", min=1)
    ] = None,
    subspace: Annotated[
        Path | None, Option(metavar="FILE", help="Rows that span the true signal.")
    ] = None,
    reference: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="A sensor that is still right.")
    ] = None,
    same_mean: Annotated[
        bool, Option("--same-mean", help="Assume the signal's mean is as in the trusted period.")
    ] = False,
    most_unchanged: Annotated[
        bool, Option("--most-unchanged", help="Assume that most sensors have not drifted.")
    ] = False,
    max_error: Annotated[
        float, Option(metavar="SHARE", help="Withhold a number with a larger standard error.")
    ] = 0.1,
    n_components: options.Rank = None,
    output: options.Output = None,
    corrected: Annotated[
        Path | None, Option(metavar="FILE", help="Also write the file back, corrected.")
    ] = None,
    json: options.Json = False,
    reading: options.Reading,
    running: options.Running,
) -> None:
    """Find the gains and offsets of sensors that have drifted.

    The true value is gain * reading + offset. Give --trusted, --trusted-rows or --subspace. The
    offsets also need --reference, --same-mean or --most-unchanged. A number that the readings do
    not determine is left empty.
    """
    import warnings

    import numpy as np
    import pandas as pd

    from subspan import BlindCalibration, io

    if (n_given := 3 - [trusted, trusted_rows, subspace].count(None)) != 1:
        raise ValueError(
            f"Give {'just ' * bool(n_given)}one of --trusted, --trusted-rows and --subspace."
        )
    if same_mean and (subspace or most_unchanged):
        raise ValueError("--same-mean needs a trusted period, and rules out --most-unchanged.")
    if subspace and n_components is not None:
        raise ValueError("--n-components is for a trusted period; a subspace has its own rank.")
    if reading.long:
        raise ValueError("Calibration needs a table, with a column for each sensor, not --long.")
    if str(corrected) == "-" and str(output or "-") == "-":
        raise ValueError("The corrected table needs standard output, so name a file with -o.")
    options.check_distinct([output, corrected], [file, trusted, subspace])
    io.check_target(output)

    with showing_progress(running.quiet), warnings.catch_warnings(record=True) as caught:
        reading = replace(reading, long=False)
        table = reading.read(file)
        io.check_target(corrected, table)
        labels, names = table.column_ids.labels, [column.name for column in table.measured]

        def named(other: "Table") -> pd.DataFrame:
            """Columns with no names go by their numbers in the file, in warnings too."""
            return other.to_frame().rename(columns=dict(zip(labels, names, strict=True)))

        model = BlindCalibration(
            subspace and named(_read_subspace(subspace, labels, reading)),
            trusted=named(reading.read(trusted, labels)) if trusted else trusted_rows,
            n_components=n_components,
            reference=[names[_find(table, name)] for name in reference or ()],
            signal_mean="trusted" if same_mean else None,
            most_unchanged=most_unchanged,
            max_error=max_error,
        ).fit(named(table))

    reasons = " ".join(str(each.message).replace("max_error", "--max-error") for each in caught)
    if "no offset" in model.status_:
        reasons += _ways_to_offsets(subspace is None, same_mean, most_unchanged)
    is_calibrated = model.status_ == "calibrated"
    if not (is_calibrated.any() or (corrected is None and "no offset" in model.status_)):
        raise ValueError(f"{file}: No sensor could be calibrated. {reasons}")
    results: dict[str, Any] = {"sensor": names, "gain": model.gains_, "offset": model.offsets_}
    for name, errors in ("gain_error", model.gain_errors_), ("offset_error", model.offset_errors_):
        results[name] = np.where(np.isinf(errors), np.nan, errors)
    if corrected:
        _write_corrected(table, model, trusted_rows or 0, corrected)
    sensors = pd.DataFrame(results | {"status": model.status_})
    io.write_frame(sensors, output, json=json, like=table)

    found = f"Calibrated {is_calibrated.sum():,} of {counted(len(names), 'sensor')}"
    lines = [f"{found} at rank {model.n_components_}."]
    if model.gains_are_relative_:
        lines += ["Gains are known only up to a factor, so the median gain is taken to be 1."]
    if corrected:
        lines += [f"Wrote {corrected}, in which only the calibrated sensors are changed."]
    tell([span(table.line_numbers), *lines], running.quiet)
    tell([f"Warning: {reasons}"], quiet=not reasons)


def _read_subspace(path: Path, labels: Iterable[Any], reading: options.Reading) -> "Table":
    """Options that are meant for FILE are used only if it cannot be read without them."""
    shared = "missing", "not_missing", "decimal", "header_rows", "separator"
    alike = options.Reading(long=False, **{name: getattr(reading, name) for name in shared})
    try:
        return options.Reading(long=False).read(path, labels)
    except ValueError:
        return alike.read(path, labels)


def _ways_to_offsets(has_period: bool, same_mean: bool, most_unchanged: bool) -> str:
    """Only the options that can join those that were given."""
    others = ["--same-mean"] * has_period + ["--most-unchanged"]
    added = "".join(f", or add {flag}" for flag in others if not (same_mean or most_unchanged))
    return f" Name sensors that are still right with --reference{added}."


def _find(table: "Table", name: str) -> int:
    """The place among the measurements of a column given by name, or by number from 1."""
    names = [column.name for column in table.measured]
    for known in names, [str(column.position + 1) for column in table.measured]:
        if name in known:
            return known.index(name)
    raise ValueError(f"There is no sensor {name!r}; the file has {names[:20]}.")


def _write_corrected(table: "Table", model: "BlindCalibration", first: int, path: Path) -> None:
    """The readings to correct are written as if they were gaps, a digit finer than they came."""
    import numpy as np

    from subspan import io
    from subspan.io.stream import MOST_DECIMALS, count_decimals

    before, after = table.values.copy(), model.transform(table.values)
    for k in np.flatnonzero(model.status_ == "calibrated"):
        if (places := int(count_decimals(before[:, k]).max())) < MOST_DECIMALS:
            after[:, k] = after[:, k].round(places + 1 - round(np.log10(abs(model.gains_[k]))))
        before[first:, k] = np.nan
    blanked = replace(table, values=before)
    io.write_table(blanked, after[blanked.gaps], path)
