"""Matches the stimulus labels in users' files to images, and keeps similarly named stimuli apart."""

import collections
import functools
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from fixjax.data.dataset import Picture
from fixjax.data.gaze import NO_PICTURE, some_of
from fixjax.data.pictures.finding import is_picture_file
from fixjax.data.tables.cells import clean_label, to_keyword
from fixjax.errors import FixjaxError

INTEGER = re.compile(r"0*(\d+)(?:[.,]0+)?")
LETTER = re.compile(r"[^\W\d_]")

_CANONICAL_SUFFIXES = {"jpeg": "jpg", "jpe": "jpg", "tiff": "tif"}


class _ParsedPath(NamedTuple):
    directories: tuple[str, ...]
    """From the innermost outwards."""
    stem: str
    suffix: str


class ImageMatcher:
    """Finds an image by a label with or without directories or a suffix, in any letter case."""

    def __init__(self, pictures: Sequence[Picture]) -> None:
        self.pictures = pictures
        self._paths = [_parse_path(clean_label(picture.name), has_suffix=not picture.path) for picture in pictures]
        self._all_have_letters = all(LETTER.search(path.stem) for path in self._paths)
        self.find_candidates = functools.cache(self._find_candidates)
        self._by_stem: dict[str, list[int]] = collections.defaultdict(list)
        self._by_folded_stem: dict[str, list[int]] = collections.defaultdict(list)
        for index, path in enumerate(self._paths):
            self._by_stem[path.stem].append(index)
            self._by_folded_stem[fold_name(path.stem)].append(index)

    def may_match_any(self, labels: Iterable[str]) -> bool:
        """A fast test that rules out the hundreds of numeric columns of a full export."""
        return not self._all_have_letters or bool(LETTER.search("".join(labels)))

    def _find_candidates(self, label: str) -> list[int]:
        """Returns the indices of the images that `label` matches best."""
        path = _parse_path(label)
        matches = (
            self._by_stem.get(path.stem)
            or self._by_stem.get(_parse_path(label, has_suffix=False).stem)
            or self._by_folded_stem.get(fold_name(path.stem), [])
        )
        if len(matches) == 1 and not self._paths[matches[0]].directories:
            return matches
        scores = {}
        for index in matches:
            directories, _, suffix = self._paths[index]
            depth = _count_common_prefix(directories, path.directories)
            if depth == min(len(directories), len(path.directories)):
                scores[index] = depth, depth == len(directories), suffix == path.suffix
        return [index for index, score in scores.items() if score == max(scores.values())]

    def find_image(self, label: str) -> int:
        """Returns the index of the only image that `label` matches, or `NO_PICTURE`."""
        matches = self.find_candidates(label)
        return matches[0] if len(matches) == 1 else NO_PICTURE

    def find_images(self, labels: Sequence[str], source_name: str = "the table of fixations") -> np.ndarray:
        """Returns the image index of each of a study's distinct labels, or `NO_PICTURE`.

        `cat.png` beside `blurred/cat.png` or `cat.jpg` are several stimuli, of which only one is the image.
        """
        images = np.full(len(labels), NO_PICTURE, np.int32)
        positions_by_image = collections.defaultdict(list)
        for position, label in enumerate(labels):
            matches = self.find_candidates(label)
            if len(matches) > 1:
                names = some_of(self.pictures[index].name for index in matches)
                raise FixjaxError(f"{source_name} names {label!r}, which may be {names}: write it as one of those")
            for index in matches:
                positions_by_image[index].append(position)
        for index, positions in positions_by_image.items():
            if len(positions) > 1:
                positions = self._filter_paths(
                    index, {position: _parse_path(labels[position]) for position in positions}, source_name
                )
            images[positions] = index
        return images

    def _filter_paths(self, index: int, paths: dict[int, _ParsedPath], source_name: str) -> list[int]:
        """Returns the keys of the `paths` whose directories and suffix agree with those of image `index`."""
        picture, actual = self.pictures[index], self._paths[index]
        if picture.path:
            parents = tuple(map(to_keyword, reversed(picture.path.absolute().parent.parts)))
            actual = _parse_path(picture.path.name)._replace(directories=parents)
        depths = {
            path.directories: _count_common_prefix(actual.directories, path.directories) for path in paths.values()
        }
        suffixes = {path.suffix for path in paths.values()} - {""}
        matches = [
            position
            for position, path in paths.items()
            if len(depths) == 1 or not path.directories or 0 < depths[path.directories] == max(depths.values())
            if len(suffixes) <= 1 or path.suffix in ("", actual.suffix)
        ]
        if not matches:
            forms = {"/".join([*path.directories[::-1], f"{path.stem}.{path.suffix}"]) for path in paths.values()}
            raise FixjaxError(
                f"{source_name} names several stimuli, {some_of(form.rstrip('.') for form in sorted(forms))}, and "
                f"{picture.path or picture.name} is none of them: give it the directory and the suffix of one"
            )
        return matches


def _parse_path(label: str, *, has_suffix: bool = True) -> _ParsedPath:
    *directories, name = label.replace("\\", "/").split("/")
    if directories and (not directories[0] or directories[0].endswith(":")):
        directories = directories[-1:]  # the rest of an absolute path differs between computers
    stem, _, suffix = name.rpartition(".") if has_suffix and is_picture_file(name) else (name, "", "")
    keywords = tuple(filter(None, map(to_keyword, directories[::-1])))
    return _ParsedPath(keywords, stem, _CANONICAL_SUFFIXES.get(suffix.lower(), suffix.lower()))


def _count_common_prefix(first: Sequence[str], second: Sequence[str]) -> int:
    pairs = list(zip(first, second, strict=False))
    return next((depth for depth, (left, right) in enumerate(pairs) if left != right), len(pairs))


def fold_name(name: str) -> str:
    """Returns `name` without letter case or leading zeros, which a spreadsheet drops from `007`."""
    integer = INTEGER.fullmatch(name)
    return integer[1] if integer else name.casefold()
