"""Parses the names of a table's directories and file with the option `name_pattern`."""

import collections
import itertools
import re
from collections.abc import Iterator, Sequence

from fixjax.data.gaze import NO_PICTURE
from fixjax.data.name_matching import ImageMatcher
from fixjax.errors import FixjaxError

_WILDCARD = re.compile(r"(\{\w+\}|\*)")
_SEPARATOR = re.compile(r"([-_ .]+)")
_MAX_MATCHES = 1000


def validate_pattern(pattern: str) -> None:
    tokens = _WILDCARD.split(pattern)
    fields = [token for token in tokens[1::2] if token != "*"]
    if not fields or len(set(fields)) < len(fields) or "" in tokens[2:-1:2] or re.search("[{}]", "".join(tokens[::2])):
        raise FixjaxError(
            f"`name_pattern` has distinct fields with text between them, as in {{viewer}}_{{image}}_*, not {pattern!r}"
        )


def parse_name(pattern: str, paths: Sequence[str], matcher: ImageMatcher) -> dict[str, str] | None:
    """Returns the fields in the first of `paths` that matches `pattern`.

    An image's name may contain the separator, so the match with the longest known `{image}` is preferred.
    """
    tokens = _WILDCARD.split(pattern.replace("\\", "/"))
    depth = "".join(tokens).count("/") + 1
    for path in paths:
        matches = list(itertools.islice(_iter_matches(tokens, "/".join(path.split("/")[-depth:])), _MAX_MATCHES))
        with_image = [fields for fields in matches if matcher.find_candidates(fields.get("image", ""))]
        if matches:
            return max(with_image, key=lambda fields: len(fields["image"]), default=matches[0])
    return None


def _iter_matches(tokens: Sequence[str], text: str) -> Iterator[dict[str, str]]:
    literal, *rest = tokens
    if text[: len(literal)].lower() != literal.lower():
        return
    text = text[len(literal) :]
    if not rest:
        yield from [] if text else [{}]
        return
    for end in range(rest[0] != "*", len(text.partition("/")[0]) + 1):
        for fields in _iter_matches(rest[1:], text[end:]):
            yield fields if rest[0] == "*" else {rest[0][1:-1]: text[:end]} | fields


def suggest_pattern(stems: Sequence[str], matcher: ImageMatcher, *, has_one_image: bool) -> str | None:
    """Returns a pattern under which the file `stems` name images, unless they all name the only image."""
    images_by_pattern = collections.defaultdict(list)
    for stem in stems:
        words = _SEPARATOR.split(stem)
        for start, end in itertools.combinations(range(0, len(words) + 2, 2), 2):
            if (image := matcher.find_image("".join(words[start : end - 1]))) != NO_PICTURE:
                prefix = "".join(word if index % 2 else "*" for index, word in enumerate(words[:start]))
                suffix = f"{words[end - 1]}*" if end < len(words) else ""
                images_by_pattern[f"{prefix}{{image}}{suffix}"].append(image)
    pattern, images = max(
        images_by_pattern.items(), key=lambda item: (len(set(item[1])), len(item[1])), default=("{image}", [])
    )
    return None if pattern == "{image}" or (has_one_image and len(images) == len(stems)) else pattern
