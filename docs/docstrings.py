"""The API reference reads docstrings as Markdown, which lacks some of NumPy's conventions."""

import re

import griffe

_BEFORE_CODE = re.compile(r"(?: ::|(?<=:):)$", re.MULTILINE)
_SEE_ALSO = re.compile(r"^(subspan[\w.]*\.(\w+)) : ", re.MULTILINE)
_DOCTEST = re.compile(r"^>>> .*(?:\n.+)*", re.MULTILINE)


class AsMarkdown(griffe.Extension):
    """Drops the ``::`` before a formula, links the names to see also, and fences bare doctests."""

    def on_instance(self, *, obj: griffe.Object, **_: object) -> None:
        if obj.docstring:
            whole = _SEE_ALSO.sub(r"- [`\2`][\1]: ", _BEFORE_CODE.sub("", obj.docstring.value))
            text, heading, examples = whole.partition("Examples\n--------")
            obj.docstring.value = _DOCTEST.sub(r"```pycon\n\g<0>\n```", text) + heading + examples
