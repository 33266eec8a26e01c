"""The arguments and options that commands share."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

if TYPE_CHECKING:
    from subspan import CompletionEstimator
    from subspan.io import Table


def _file(metavar: str, help: str) -> Any:
    return Argument(metavar=metavar, help=help, show_default=False)


def _option(flag: str, metavar: str, help: str, **settings: Any) -> Any:
    return Option(*flag.split(), metavar=metavar, help=help, show_default=False, **settings)


DataFile = Annotated[
    Path,
    _file("FILE", "Text, a workbook, Parquet, JSON, NumPy or Matrix Market; - is standard input."),
]
ModelFile = Annotated[Path, _file("MODEL", "A model saved by 'subspan fit' or from Python.")]
PairsFile = Annotated[Path, _file("PAIRS", "A row id and a column id on each line.")]
Output = Annotated[
    Path | None,
    _option("--output -o", "FILE", "Text, .xlsx, .parquet or .npy. By default, standard output."),
]
METHOD_HELP = (
    "default, als for speed, or a published method: monotone, grouse, nuclear-norm, soft-impute, "
    "apgl, fpca, svt, iterated-svd, lmafit, optspace, gauss-newton or variational."
)
Method = Annotated[str | None, _option("--method", "NAME", METHOD_HELP)]
Rank = Annotated[
    int | None, _option("--n-components", "N", "The rank. By default it is found.", min=0)
]
Intervals = Annotated[
    float | None, _option("--intervals", "LEVEL", "Also give bounds at this level, such as 0.9.")
]
Ratings = Annotated[
    Path | None, _option("--ratings", "FILE", "Answer for these new rows, with no refit.")
]
Json = Annotated[bool, Option("--json", help="Print JSON on standard output.")]


@dataclass(frozen=True, kw_only=True)
class Reading:
    """How to read a file: the flags of ``subspan.io.Options``."""

    long: Annotated[
        bool | None,
        _option("--long/--wide", "", "A list of row id, column id and value, or a table."),
    ] = None
    columns: Annotated[
        str | None, _option("--columns", "ROW,COL,VALUE", "Read a list, from these columns.")
    ] = None
    missing: Annotated[
        list[str] | None, _option("--missing", "CODE", "A number or text that stands for a gap.")
    ] = None
    not_missing: Annotated[
        list[float] | None, _option("--not-missing", "NUMBER", "A real value, however far out.")
    ] = None
    keep: Annotated[
        list[str] | None, _option("--keep", "COLUMN", "Carry it through without modelling it.")
    ] = None
    measure: Annotated[
        list[str] | None, _option("--measure", "COLUMN", "Model it, though it looks like an id.")
    ] = None
    decimal: Annotated[str | None, _option("--decimal", "MARK", "A point or a comma.")] = None
    header_rows: Annotated[
        int | None, _option("--header-rows", "N", "Lines above the data; 0 for none.", min=0)
    ] = None
    separator: Annotated[str | None, _option("--separator", "TEXT", "Between fields.")] = None
    sheet: Annotated[str | None, _option("--sheet", "NAME", "The sheet or array to read.")] = None
    dates: Annotated[
        str | None, _option("--dates", "ORDER", "dmy or mdy, for dates such as 01/02/2024.")
    ] = None
    ignore_time: Annotated[bool, Option("--ignore-time", help="Give the rows no times.")] = False

    def __post_init__(self) -> None:
        if self.columns and self.long is None:  # Commands look at this before they read.
            object.__setattr__(self, "long", True)

    def options(self) -> dict[str, Any]:
        """The keywords of the readers in ``subspan.io``."""
        given = vars(self) | {"columns": self.columns and self.columns.split(",")}
        return {name: value for name, value in given.items() if value is not None}

    def read(self, path: Path, like: Iterable[Any] | None = None) -> "Table":
        from subspan.io import read_table

        return read_table(path, like=like, **self.options())


@dataclass(frozen=True, kw_only=True)
class Running:
    """How any command runs."""

    threads: Annotated[
        int | None, _option("--threads", "N", "By default, one for each core.", min=1)
    ] = None
    quiet: Annotated[bool, Option("--quiet", "-q", help="No progress and no summary.")] = False

    def load(self, path: Path) -> "CompletionEstimator":
        from subspan import load

        model: CompletionEstimator = load(path).set_params(n_jobs=self.threads or -1)
        return model


@dataclass(frozen=True, kw_only=True)
class Fitting(Running):
    """How a command that fits a model runs."""

    seed: Annotated[
        int, Option(metavar="N", help="The same seed gives the same answer.", min=0)
    ] = 0

    def estimator(self, method: str | None, rank: int | None = None) -> "CompletionEstimator":
        from subspan.completion import METHODS

        if (kind := METHODS.get((method or "default").lower())) is None:
            raise ValueError(f"There is no method {method!r}; choose from {', '.join(METHODS)}.")
        settings = {"n_components": rank, "random_state": self.seed, "n_jobs": self.threads or -1}
        model: CompletionEstimator = kind().set_params(**settings)
        return model


def check_intervals(level: float | None, model: "CompletionEstimator") -> None:
    """Refuse ``--intervals`` before any work is done, if it cannot be met."""
    if level is not None and not 0 < level < 1:
        raise ValueError(f"--intervals lies between 0 and 1, such as 0.9 for 90%; got {level:g}.")
    if level is not None and not hasattr(model, "predict_interval"):
        raise ValueError(f"{type(model).__name__} gives no intervals; the default method does.")


def check_distinct(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Refuse to write a result over an input, or over another result."""
    taken = [path for path in inputs if path is not None]
    for path in outputs:
        if path is not None and str(path) != "-":
            if any(is_same_file(path, other) for other in taken):
                raise ValueError(f"{path} is in use by this command; write to another name.")
            taken.append(path)


def is_same_file(first: Path, second: Path) -> bool:
    if first.exists() and second.exists():
        return first.is_file() and first.samefile(second)
    return first.resolve() == second.resolve()
