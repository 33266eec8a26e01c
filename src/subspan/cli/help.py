"""The layout of a command's help: its own options first, and the shared ones apart."""

import re
from dataclasses import fields
from typing import Any

from typer.core import TyperCommand

from subspan.cli.options import Fitting, Reading

_SHARED = {
    **{field.name: "Reading the file" for field in fields(Reading)},
    **{field.name: "Running" for field in fields(Fitting)},
    "help": "Running",
}
_RANGE = re.compile(r"\s*\[x>=\d+\]|; x>=\d+")  # A wrong count is explained when it is given.


class Command(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                is_argument = parameter.param_type_name == "argument"
                title = "Arguments" if is_argument else _SHARED.get(str(parameter.name), "Options")
                sections.setdefault(title, []).append((record[0], _RANGE.sub("", record[1])))
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)
