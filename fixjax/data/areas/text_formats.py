"""Reads tables of rectangles, EyeLink's interest area sets and Tobii Studio's AOI export."""

import collections
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from fixjax.data.areas.geometry import PixelUnit, Region, make_ellipse, make_rectangle
from fixjax.data.tables.cells import REPEATED_HEADER, NumberParser, clean_label, to_keyword, to_texts
from fixjax.data.tables.files import MAX_HEADER_LINE
from fixjax.data.tables.table import Row, Table
from fixjax.data.tables.text import make_text_opener
from fixjax.errors import FixjaxError

COLUMNS = ("image", "area", "x", "y", "width", "height")

_MAX_LEADING_DIGITS = 2
_NUMBER = r"-?\d+(?:\.\d+)?"
_IAS_SHAPE = re.compile(r"\b(?:RECTANGLE|ELLIPSE|FREEHAND)\b", re.IGNORECASE)
_IAS_LINE = re.compile(
    rf"\s*(?P<times>(?:{_NUMBER}\s+){{0,2}})(?:!V\s+IAREA\s+)?(?P<kind>RECTANGLE|ELLIPSE|FREEHAND)\s+(?P<id>\d+)"
    rf"(?P<coordinates>(?:\s+{_NUMBER}){{4}}|(?:\s+{_NUMBER}, ?{_NUMBER})+)(?:(?P<delimiter>\s)(?P<label>.*))?",
    re.IGNORECASE,
)
_TOBII_NAME = re.compile(r"\s*AOI name\s*:(.*)", re.IGNORECASE)
_TOBII_FIELD = re.compile(r"\s*([a-z ]+)[:=](.*)", re.IGNORECASE)
_TOBII_VERTEX = re.compile(r"\s*(-?\d+(?:[.,]\d+)?)\s+(-?\d+(?:[.,]\d+)?)\s*")
_TOBII_TIMESTAMP = re.compile(r"(\d+):(\d+):(\d+(?:[.,]\d+)?)")


def is_rectangle_header(row: Row) -> bool:
    return len(set(map(_to_role, row)) & set(COLUMNS)) >= 3


def read_rectangle_table(table: Table) -> Iterator[Region]:
    roles = list(map(_to_role, table.header))
    for role in COLUMNS:
        if roles.count(role) != 1:
            quantity = "more than one" if role in roles else "no"
            raise FixjaxError(f"{table.name} has {quantity} column {role!r}: an areas file has {', '.join(COLUMNS)}")
    chunks = list(table.iter_chunks())
    columns = list(map(roles.index, COLUMNS))
    texts = [[cell for chunk in chunks for cell in to_texts(chunk(column))] for column in columns]
    parsers = {column: NumberParser(table.header[column], _MAX_LEADING_DIGITS) for column in columns[2:]}
    for (column, parser), chunk in itertools.product(parsers.items(), chunks):
        parser.add_cells(chunk(column))
    separators = set().union(*(parser.decimal_separators for parser in parsers.values()))
    boxes = np.column_stack([parser.get_numbers(separators) for parser in parsers.values()])
    for row, (image, area, *cells, box) in enumerate(zip(*texts, boxes, strict=True)):
        if box[0] == REPEATED_HEADER or not "".join([area, *cells]).strip():
            continue
        location = table.locate_row(row)
        for role, cell, value in zip(COLUMNS[2:], cells, box, strict=True):
            is_length = role in ("width", "height")
            if not np.isfinite(value) or (is_length and value <= 0):
                expected = "a number of pixels above 0" if is_length else "a number of pixels"
                raise FixjaxError(f"{location} has {cell[:40]!r} as its {role}, which must be {expected}")
        yield Region(_unescape_label(image), _unescape_label(area), location, make_rectangle(*box))


def _to_role(column_name: str) -> str:
    return to_keyword(column_name).removesuffix("px")


def _unescape_label(cell: str) -> str:
    """Removes the apostrophe that keeps a spreadsheet from evaluating a label as a formula."""
    label = clean_label(cell)
    return label[1:] if label.startswith(("'=", "'+", "'-", "'@")) else label


def _read_lines(path: Path, max_count: int | None = None) -> list[str]:
    with make_text_opener(path)() as file:
        return [line.lstrip("\ufeff").rstrip("\n").replace("\xa0", " ") for line in itertools.islice(file, max_count)]


def read_ias(path: Path, image_label: str) -> Iterator[Region]:
    """Yields an interest area set. Each ID is an area, so a label that several IDs share gets the ID appended."""
    entries: list[tuple[str, re.Match[str], str]] = []
    for number, line in enumerate(_read_lines(path), 1):
        is_preamble = not entries and not _IAS_SHAPE.search(line)
        if is_preamble or not line.strip() or line.lstrip().startswith("#"):
            continue
        location = f"{path}, line {number}"
        match = _IAS_LINE.fullmatch(line)
        if not match or (match["kind"].upper() == "FREEHAND") != ("," in match["coordinates"]):
            raise FixjaxError(
                f"{location} is {line[:60]!r}: expected RECTANGLE or ELLIPSE with an ID, left, top, right and bottom, "
                "or FREEHAND with an ID and x,y pairs"
            )
        entries.append((location, match, _get_ias_label(match)))
    ids_by_label = collections.defaultdict(set)
    for _, match, label in entries:
        ids_by_label[label].add(match["id"])
    for location, match, label in entries:
        times = _get_ias_times(match)
        if times != _get_ias_times(entries[0][1]):
            raise FixjaxError(f"{location} has other times than the first area: time-varying areas are not supported")
        name = label if len(ids_by_label[label]) == 1 else f"{label} ({match['id']})"
        interval = (times[0], times[1]) if len(times) == 2 else None
        yield Region(image_label, name, location, _get_ias_vertices(match), unit=PixelUnit.SCREEN, interval=interval)


def _get_ias_label(match: re.Match[str]) -> str:
    """Returns the label, or else the ID. In a tab-delimited line, further columns may follow the label."""
    label = match["label"] or ""
    if match["delimiter"] == "\t":
        label = label.partition("\t")[0]
    label = clean_label(label)
    if len(label) > 2 and label[0] == label[-1] == '"':
        label = label[1:-1]
    return label or match["id"]


def _get_ias_times(match: re.Match[str]) -> list[float]:
    """Returns a static area's offset, or a dynamic area's start and end. A later time is written as negative."""
    return [abs(float(word)) for word in match["times"].split()] or [0]


def _get_ias_vertices(match: re.Match[str]) -> np.ndarray:
    points = np.array(re.findall(_NUMBER, match["coordinates"]), float).reshape(-1, 2)
    match match["kind"].upper():
        case "RECTANGLE":
            return make_rectangle(*points[0], *(points[1] - points[0]))
        case "ELLIPSE":
            return make_ellipse(points.mean(axis=0), (points[1] - points[0]) / 2)
    return points


def is_tobii_export(path: Path) -> bool:
    return any(map(_TOBII_NAME.match, _read_lines(path, MAX_HEADER_LINE)))


def read_tobii_export(path: Path, image_label: str) -> Iterator[Region]:
    lines = _read_lines(path)
    names = {index: match[1] for index, match in enumerate(map(_TOBII_NAME.match, lines)) if match}
    for start, stop in itertools.pairwise([*names, len(lines)]):
        name = clean_label(names[start])
        location = f"{path}, line {start + 1}"
        vertices, start_time = _parse_tobii_keyframes(lines[start + 1 : stop], f"{location}: the area {name!r}")
        interval = (start_time, math.inf) if start_time else None
        yield Region(image_label, name, location, vertices, unit=PixelUnit.MEDIA, interval=interval)


def _parse_tobii_keyframes(lines: Sequence[str], subject: str) -> tuple[np.ndarray, float]:
    """Returns the vertices that all of one area's keyframes share, and the time of the first keyframe in ms."""
    fields = collections.defaultdict(list)
    keyframes: list[list[list[float]]] = []
    for line in lines:
        if field := _TOBII_FIELD.match(line):
            key = to_keyword(field[1])
            fields[key].append(field[2].strip())
            if key == "keyframetimestamp":
                keyframes.append([])
        elif keyframes and (vertex := _TOBII_VERTEX.fullmatch(line)):
            keyframes[-1].append([float(text.replace(",", ".")) for text in vertex.groups()])
    timestamp = _TOBII_TIMESTAMP.fullmatch(fields["keyframetimestamp"][0]) if keyframes else None
    if not timestamp:
        raise FixjaxError(f"{subject} has no line such as 'Keyframe timestamp = 00:00:00.000'")
    if any(value.lower() != "true" for value in fields["active"]):
        raise FixjaxError(f"{subject} is inactive at a keyframe: time-varying areas are not supported")
    if any(keyframe != keyframes[0] for keyframe in keyframes):
        raise FixjaxError(f"{subject} changes between keyframes: time-varying areas are not supported")
    for noun, count in (("keyframes", len(keyframes)), ("vertices", len(keyframes[0]))):
        for stated in fields[f"numberof{noun}"]:
            if stated != str(count):
                raise FixjaxError(f"{subject} states {stated} {noun}, but has {count}")
    hours, minutes, seconds = (float(text.replace(",", ".")) for text in timestamp.groups())
    return np.array(keyframes[0]).reshape(-1, 2), 1000 * (3600 * hours + 60 * minutes + seconds)
