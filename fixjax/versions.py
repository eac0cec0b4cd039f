"""Identifies the software that computes a result: fixjax's own files, Python and the libraries."""

import contextlib
import functools
import hashlib
import importlib
import json
import platform
import re
from collections.abc import Collection
from importlib import metadata
from pathlib import Path

import fixjax
from fixjax.files import file_digest

_PACKAGE_DIRECTORY = Path(fixjax.__file__).parent
# These subpackages only parse flags and present results, so editing them invalidates no cached number.
_PRESENTATION_SUBPACKAGES = ("cli", "report")
# These libraries parse flags, download files or format text, and cannot affect a stored result. Every other
# dependency counts, so a new dependency needs no entry here.
_IGNORED_DISTRIBUTIONS = frozenset(
    {"absl-py", "filelock", "huggingface-hub", "jinja2", "platformdirs", "pooch", "psutil", "tabulate", "tqdm"}
)
# These versions are read from the imported module. It differs from the metadata after an upgrade during the process,
# and when several distributions provide the module, as they do for `cv2`.
_MODULE_NAMES = {"jax": "jax", "jaxlib": "jaxlib", "numpy": "numpy", "opencv": "cv2", "pillow": "PIL"}


def _list_dependencies(distribution: str) -> list[str]:
    """Returns the names of the distributions that `distribution` requires without extras."""
    requirements = metadata.requires(distribution) or []
    return [re.split(r"[^\w.-]", requirement)[0] for requirement in requirements if "extra ==" not in requirement]


@functools.cache
def _read_versions() -> dict[str, str]:
    try:
        names = [*_list_dependencies("fixjax"), *_list_dependencies("jax")]
    except metadata.PackageNotFoundError:  # a source tree that is not installed declares no dependencies
        names = [distribution.name for distribution in metadata.distributions()]
    versions = {name: importlib.import_module(module).__version__ for name, module in _MODULE_NAMES.items()}
    normalized_names = {name.lower().replace("_", "-") for name in names}
    for name in normalized_names - _IGNORED_DISTRIBUTIONS - versions.keys():
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return {"python": platform.python_version(), **dict(sorted(versions.items()))}


def get_versions() -> dict[str, str]:
    """Returns the versions of Python and of the installed libraries that can affect a result.

    The keys are `python`, `opencv` and lowercase distribution names such as `jax`, `jaxlib` and `numpy`.
    """
    return dict(_read_versions())


def _list_files(excluded_subpackages: Collection[str]) -> list[Path]:
    """Returns the package's source and data files, without bytecode, hidden files and editors' backups."""
    paths = []
    for directory, subdirectories, names in _PACKAGE_DIRECTORY.walk(follow_symlinks=True):
        excluded = {"__pycache__", *(excluded_subpackages if directory == _PACKAGE_DIRECTORY else ())}
        subdirectories[:] = [name for name in subdirectories if name not in excluded and not name.startswith(".")]
        paths += [directory / name for name in names if not name.startswith(".") and not name.endswith("~")]
    return paths


def is_code_modified(*, include_presentation: bool = False) -> bool:
    """Returns whether a file of `get_fingerprint` has changed since `fixjax` was imported."""
    paths = _list_files(() if include_presentation else _PRESENTATION_SUBPACKAGES)
    return any(path.stat().st_ctime >= fixjax.LOADED_AT for path in paths)


@functools.cache
def get_fingerprint(*, include_presentation: bool = False) -> str:
    """Returns a hash of the contents of the package's files and of `get_versions`.

    It does not depend on the installation's path or on modification times. If `is_code_modified`, the files may
    differ from the code that is running, and the hash is then unique to this process.

    Args:
        include_presentation: whether to hash `cli/` and `report/` too, for a cached figure.
    """
    paths = _list_files(() if include_presentation else _PRESENTATION_SUBPACKAGES)
    digests = {path.relative_to(_PACKAGE_DIRECTORY).as_posix(): file_digest(path) for path in paths}
    process_id = fixjax.LOADED_AT if is_code_modified(include_presentation=include_presentation) else None
    return hashlib.sha256(json.dumps([digests, get_versions(), process_id], sort_keys=True).encode()).hexdigest()
