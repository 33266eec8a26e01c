"""The API reference reads docstrings as Markdown, which lacks two habits of reStructuredText."""

import re

import griffe

_BEFORE_CODE = re.compile(r"(?: ::|(?<=:):)$", re.MULTILINE)
_DOCTEST = re.compile(r"^>>> .*(?:\n.+)*", re.MULTILINE)


class AsMarkdown(griffe.Extension):
    """Drops the ``::`` before a formula, and fences a doctest that has no heading."""

    def on_instance(self, *, obj: griffe.Object, **_: object) -> None:
        if obj.docstring:
            whole = _BEFORE_CODE.sub("", obj.docstring.value)
            text, heading, examples = whole.partition("Examples\n--------")
            obj.docstring.value = _DOCTEST.sub(r"```pycon\n\g<0>\n```", text) + heading + examples
