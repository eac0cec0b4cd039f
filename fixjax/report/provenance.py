"""What was run, fit to be sent to someone else: a path is cut down to its last component."""

import hashlib
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

_NAMED_PATH_OPTIONS = ("maps", "densities", "weights")
_PATH_OPTIONS = ("data_dir", "images", "fixations", "trials", "areas", "out", "readout", "start", *_NAMED_PATH_OPTIONS)


def _values(value: Any) -> list[str]:
    if isinstance(value, Mapping):
        return [f"{name}={one}" for name, one in value.items()]
    return [str(one) for one in value] if isinstance(value, list | tuple) else [str(value)]


def _named_path(option: str, value: str) -> tuple[str, Path]:
    start = value.find("=") + 1 if option in _NAMED_PATH_OPTIONS else 0
    return value[:start], Path(value[start:]).expanduser()


def path_shortener(record: Mapping[str, Any]) -> Callable[[str], str]:
    """Returns a function that removes the directories from any path in a message."""
    arguments = [*record["options"].items(), *record.get("settings", {}).items()]
    paths = [
        _named_path(option, text)[1]
        for option, value in arguments
        if option in _PATH_OPTIONS and value
        for text in _values(value)
    ]
    # Only the options can tell where a path that is relative, or has spaces, begins.
    folders = {str(folder) for path in paths for one in (path, path.absolute()) for folder in (one, one.parent)}
    starts = [*map(re.escape, sorted(folders, key=len, reverse=True)), "[A-Za-z]:", "~", ""]
    pattern = re.compile(rf"(?<![^\s'\"(=])(?:{'|'.join(starts)})[/\\](?:[^/\\\s]+[/\\])*(?=[^\s/\\])")
    return lambda message: pattern.sub("", message)


def shareable(record: Mapping[str, Any]) -> dict[str, Any]:
    """Returns `run.json`'s contents with every path shortened, each setting as text, and the inputs as one hash."""
    tidy = path_shortener(record)

    def shown(option: str, value: str) -> str:
        if option not in _PATH_OPTIONS:
            return tidy(value)
        name, path = _named_path(option, value)
        return name + (path.name or str(path))

    return {
        **{key: record[key] for key in ("fixjax", "versions", "command", "weights")},
        "settings": {
            option: ", ".join(shown(option, text) for text in _values(value))
            for option, value in record["settings"].items()
        },
        "data": {**record["data"], "notes": [tidy(note) for note in record["data"]["notes"]]},
        "inputs": hashlib.sha256("".join(sorted(record["inputs"].values())).encode()).hexdigest(),
        "failures": [(name, tidy(reason)) for name, reason in record["failures"].items()],
    }
