"""Finds the files under a directory."""

import os
from collections.abc import Collection
from pathlib import Path

from fixjax.errors import FixjaxError
from fixjax.ledger import MANIFEST_DIRECTORY, Ledger


def files_under(
    directory: Path, suffixes: Collection[str], *, skip: Path | None = None, skip_nested_outputs: bool = False
) -> list[Path]:
    """Lists the visible files with one of the lower-case `suffixes`, except those that fixjax wrote into `skip`.

    With `skip_nested_outputs`, the same holds for every output directory in `directory`, unless nothing else is left.
    """

    def refuse(error: OSError) -> None:
        raise FixjaxError(f"cannot list {error.filename}: {error.strerror}")

    paths = []
    visited = set()
    nested_outputs: set[Path] = set()
    for name, subdirectories, files in os.walk(directory, onerror=refuse, followlinks=True):
        parent = Path(name)
        if parent.resolve() in visited:  # links can form a loop
            subdirectories.clear()
            continue
        visited.add(parent.resolve())
        if skip_nested_outputs and (MANIFEST_DIRECTORY in subdirectories or "results.sqlite" in files):
            nested_outputs |= Ledger(parent).written(suffixes)
        subdirectories[:] = sorted(filter(_is_visible, subdirectories))
        paths += [path for file in filter(_is_visible, files) if (path := parent / file).suffix.lower() in suffixes]
    paths = [path for path in paths if path not in nested_outputs] or paths
    outputs = Ledger(skip.resolve()).written(suffixes) if skip else set()
    return sorted((path for path in paths if not outputs or path.resolve() not in outputs), key=lambda path: path.parts)


def _is_visible(name: str) -> bool:
    return not name.startswith((".", "~$"))  # Excel leaves `~$` files beside open workbooks
