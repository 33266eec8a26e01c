"""Run benchmarks and print their results as Markdown tables."""

import argparse
import os
import platform
import sys
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from pkgutil import iter_modules

from benchmarks.race import Track

# A module offers its suites by listing them in SUITES.
SUITES = {
    suite.__name__: suite
    for module in iter_modules([str(Path(__file__).parent)])
    if module.name != "__main__"
    for suite in getattr(import_module(f"benchmarks.{module.name}"), "SUITES", ())
}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)}; by default all")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--data", type=Path, help="the folder of the real data sets")
    source.add_argument("--tiny", action="store_true", help="check the scripts on generated data")
    parser.add_argument("--sets", nargs="+", default=[], help="other data sets than a suite's own")
    parser.add_argument("--python", default=sys.executable, help="the Python that has the peers")
    parser.add_argument("--rscript", default="Rscript", help="the Rscript that has the peers")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    options = parser.parse_args(arguments)
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"no such suite: {', '.join(unknown)}")

    packages = (f"{name} {version(name)}" for name in ("numpy", "numba", "scikit-learn"))
    print(f"{platform.platform()}, {options.threads} threads, {', '.join(packages)}")
    track = Track(options.data, options.python, options.rscript, options.threads)
    for name in options.suites or SUITES:
        print(f"\n## {name}\n\n{SUITES[name].__doc__.splitlines()[0]}\n")
        SUITES[name](track, options.sets)


if __name__ == "__main__":
    main()
