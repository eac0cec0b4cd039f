"""Fills the templates. Every value in a page is escaped, and a page needs no other file."""

import base64
from typing import Any

import jinja2
from tabulate import LATEX_ESCAPE_RULES

from fixjax.report import galleries, labels, remarks

# pdflatex has these symbols only in math mode.
_MATH_SYMBOLS = {"−": "$-$", "σ": r"$\sigma$", "×": r"$\times$", "≤": r"$\leq$", "≥": r"$\geq$"}
# At the start of a row, [ and * would be read as part of the command before them.
_LATEX = str.maketrans(LATEX_ESCAPE_RULES | _MATH_SYMBOLS | {"[": "{[}", "*": "{*}", "|": r"\textbar{}"})


def escape_latex(text: str) -> str:
    """Returns LaTeX source that typesets `text` literally."""
    return labels.printable(text).translate(_LATEX)


def _address(contents: bytes | str) -> str:
    data = contents.encode() if isinstance(contents, str) else contents
    return f"data:application/octet-stream;base64,{base64.b64encode(data).decode()}"


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("fixjax.report"),
    autoescape=lambda name: not str(name).endswith(".tex"),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters.update(
    address=_address, counted=labels.counted, jpeg=galleries.jpeg, latex=escape_latex, score="{:z.3f}".format
)
_TEMPLATES.globals.update(stars_key=labels.STARS_KEY, most_remarks=remarks.MOST_REMARKS, most_names=remarks.MOST_NAMES)
_TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":")}


def render(template: str, **values: Any) -> str:
    # A file's name may hold bytes that are not UTF-8, which could not be written out.
    return _TEMPLATES.get_template(template).render(values).encode(errors="replace").decode()
