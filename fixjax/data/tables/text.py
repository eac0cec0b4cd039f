"""Opens text files in the encoding in which they were saved."""

import functools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TextIO

import chardet

from fixjax.errors import FixjaxError

_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")


def make_text_opener(path: Path) -> Callable[[], TextIO]:
    """Returns a function that opens `path`. Detection reads the whole file, as any line may be the first non-ASCII."""
    content = path.read_bytes()
    encoding = chardet.detect(content, max_bytes=len(content) + 1, include_encodings=_ENCODINGS)["encoding"]
    return functools.partial(open, path, "r", encoding=encoding or "utf-8", errors="replace")


def read_json(path: Path, *, opening: str | tuple[str, ...] = ("{", "[")) -> Any:
    """Returns the parsed file if its text starts with `opening`, and otherwise None."""
    with make_text_opener(path)() as file:
        text = file.read().lstrip("\ufeff \t\n")
    try:
        return json.loads(text) if text.startswith(opening) else None
    except (ValueError, RecursionError) as error:
        raise FixjaxError(f"cannot read {path} as JSON: {error}") from error
