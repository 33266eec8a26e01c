"""``subspan pca``."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from unicodedata import normalize

from typer import Option

from subspan.cli import options
from subspan.cli.progress import showing_progress
from subspan.cli.terminal import print_json, span, tell, wrote

if TYPE_CHECKING:
    import pandas as pd

    from subspan import HeteroscedasticPCA
    from subspan._typing import Array
    from subspan.io import Table


def pca(
    file: options.DataFile,
    *,
    groups: Annotated[
        str | None, Option(metavar="COLUMN", help="The column that names each row's source.")
    ] = None,
    output: options.Output = None,
    loadings: Annotated[
        Path | None, Option(metavar="FILE", help="Also write the components, a line per column.")
    ] = None,
    n_components: Annotated[
        int | None, Option(metavar="N", help="By default, those that stand out from noise.", min=1)
    ] = None,
    noise: Annotated[
        str,
        Option(metavar="KIND", help="Noise levels: auto, equal, group, sample or feature."),
    ] = "auto",
    standardize: Annotated[
        bool | None,
        Option(
            "--standardize/--no-standardize",
            help="Divide each column by its spread. By default, if spreads differ over tenfold.",
            show_default=False,
        ),
    ] = None,
    draws: Annotated[
        int | None, Option(metavar="N", help="Simulations behind the advice; 0 for none.", min=0)
    ] = None,
    json: options.Json = False,
    reading: options.Reading,
    running: options.Fitting,
) -> None:
    """Find the principal components of noisy data with gaps.

    It writes each row's scores and noise variance. With --groups, it also says what each source is
    worth, and whether to weight it or drop it.
    """
    from subspan import HeteroscedasticPCA, io
    from subspan.cli.pca_summary import in_words, summarise, summarise_sources

    output = None if str(output) == "-" else output
    if str(loadings) == "-" and (json or output is None):
        raise ValueError("Standard output is taken, so name a file for --loadings.")
    if draws is not None and groups is None:
        raise ValueError("--draws is for the advice on sources, which needs --groups.")
    options.check_distinct([output, loadings], [file])
    for target in output, loadings:
        io.check_target(target)

    with showing_progress(running.quiet):
        keep = [*(reading.keep or []), *([] if groups is None else [groups])]
        table = replace(reading, keep=keep or None).read(file)
        table, outliers = _without_outliers(table)
        data = table.observations() if table.is_long else table.values
        sources = None if groups is None else _sources(table, groups, file)
        model = HeteroscedasticPCA(n_components, standardize=bool(standardize))
        if standardize is None and not table.is_long:
            model.set_params(standardize="auto")
        model.set_params(noise=noise, n_jobs=running.threads or -1)
        scores = model.fit_transform(data, groups=sources)
        names = _column_names(table, data)
        summary = summarise(table, model, names, outliers)
        if sources is not None:
            summary |= summarise_sources(model, draws, running.seed)

    if loadings:
        io.write_frame(_for_file(*_loadings(model, names), loadings), loadings, like=table)
    if output or not json:
        results = _numbered(scores)
        if model.noise != "feature":
            results["noise_variance"] = _row_noise(model, sources)
        labels = _row_labels(table, data, groups, sources)
        io.write_frame(_for_file(labels, results, output), output, like=table)
    if json:
        print_json(summary)
    else:
        lines = [span(table.line_numbers), *in_words(summary), *wrote(output, loadings)]
        tell(lines, running.quiet)


def _without_outliers(table: "Table") -> tuple["Table", list[dict[str, Any]]]:
    """Gross outliers become gaps. One would pass for a component, or for a column's units."""
    import numpy as np

    from subspan import Observations
    from subspan.scaling import Scaling

    data = table.observations() if table.is_long else Observations(table.values)
    found = Scaling.fit(data.cells, data.is_table, "auto")[1] if len(data) else np.empty(0, int)
    if not found.size:
        return table, []
    lines, columns = (each[found] for each in np.nonzero(~np.isnan(table.values)))
    values = table.values.copy()
    values[lines, columns] = np.nan
    return replace(table, values=values), [
        {"line": int(table.line_numbers[i]), "column": table.measured[j].name, "value": value}
        for i, j, value in zip(lines, columns, data.values[found].tolist(), strict=True)
    ]


def _sources(table: "Table", name: str, file: Path) -> "Array":
    """The source of each row of the matrix, as text."""
    import numpy as np
    import pandas as pd

    from subspan.io import Role

    found = [c for c in table.columns if name == c.name]
    found += [c for c in table.columns if name == str(c.position + 1)]
    if not found or found[0].role in (Role.COLUMN, Role.VALUE):
        raise ValueError(f"{file}: There is no column {name!r} that could name each row's source.")
    texts = np.array([normalize("NFC", text) for text in _texts(table, found[0].position)], object)
    if (blank := texts == "").any():
        raise ValueError(f"{file}: Line {table.line_numbers[blank.argmax()]} names no source.")
    if not table.is_long:
        return texts
    rows = pd.factorize(table.ids()[0].ravel(), sort=True)[0]
    sources = texts[np.unique(rows, return_index=True)[1]]
    if (differs := sources[rows] != texts).any():
        line = table.line_numbers[differs.argmax()]
        raise ValueError(f"{file}: Line {line} gives its row another source than an earlier line.")
    return np.asarray(sources)


def _texts(table: "Table", position: int) -> list[str]:
    from subspan.io.grid import as_text

    cells = table.grid.take(table.structure.lines, [position]).to_series()
    return list(as_text(cells).fill_null("").str.strip_chars())


def _column_names(table: "Table", data: Any) -> list[str]:
    if table.is_long:
        return list(map(str, data.column_labels))
    return [column.name for column in table.measured]


def _row_labels(table: "Table", data: Any, groups: str | None, sources: Any) -> dict[str, Any]:
    """Whatever is not measured is carried through."""
    from subspan.io import Role

    if table.is_long:
        [name] = [column.name for column in table.columns if column.role == Role.ROW]
        return {name: data.row_labels} | ({} if groups is None else {groups: sources})
    carried = [c for c in table.columns if c.role not in (Role.MEASUREMENT, Role.BLANK)]
    return {column.name: _texts(table, column.position) for column in carried}


def _row_noise(model: "HeteroscedasticPCA", sources: Any) -> Any:
    import numpy as np
    import pandas as pd

    if sources is None:
        return np.broadcast_to(model.noise_variance_, model.n_samples_seen_)
    return pd.Series(model.noise_variance_, model.groups_).loc[sources].to_numpy()


def _numbered(columns: "Array") -> dict[str, Any]:
    return {f"PC{j}": column for j, column in enumerate(columns.T, 1)}


def _loadings(
    model: "HeteroscedasticPCA", names: list[str]
) -> tuple[dict[str, Any], dict[str, Any]]:
    results = _numbered(model.components_.T) | {"mean": model.mean_, "scale": model.scale_}
    if model.noise == "feature":
        results["noise_variance"] = model.noise_variance_
    return {"column": names}, results


def _rounded(values: Any) -> "Array":
    """To twelve significant digits, beyond which the order of the arithmetic shows."""
    import numpy as np

    return np.array([float(f"{value:.12g}") for value in np.ravel(values).tolist()])


def _for_file(labels: dict[str, Any], results: dict[str, Any], path: Path | None) -> "pd.DataFrame":
    """An .npy file takes no labels, and a label's name gives way to a result's."""
    import pandas as pd

    columns: dict[str, Any] = {}
    for name, values in {} if path and ".npy" in path.name.lower()[-7:] else labels.items():
        while name in results or name in columns:
            name += " (input)"
        columns[name] = values
    return pd.DataFrame(columns | {name: _rounded(values) for name, values in results.items()})
