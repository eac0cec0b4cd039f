"""Finds the tables of a study, and groups those with one header into batches that are interpreted as one."""

import collections
import dataclasses
import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import pandas as pd
from tqdm.auto import tqdm

from fixjax.data.eyetracking import formats
from fixjax.data.eyetracking.formats import binary_maps
from fixjax.data.eyetracking.name_pattern import parse_name, validate_pattern
from fixjax.data.eyetracking.options import ReadOptions
from fixjax.data.eyetracking.schema import Columns, PositionColumns, RowType, TableSchema, resolve_columns
from fixjax.data.folders import files_under
from fixjax.data.gaze import NO_PICTURE, some_of
from fixjax.data.name_matching import ImageMatcher
from fixjax.data.pictures import maps
from fixjax.data.pictures.map_folders import map_files
from fixjax.data.tables.cells import clean_label, to_keyword
from fixjax.data.tables.table import Table, TableStack
from fixjax.errors import FixjaxError

_MAX_BATCH_BYTES = 256 * 2**20
_GAZEPOINT_SUFFIX = re.compile("_(fixations|all_gaze)$")
_OTHER_HEADERS = ({"image", "source", "x", "y"}, {"area", "x", "y", "width", "height"})  # points, and areas


@dataclasses.dataclass(frozen=True)
class Source:
    """A table, and what its path declares."""

    table: Table
    file: Path | None = None
    label: str = ""
    """The names of its directories, file and sheet, except one that names an image."""
    images: frozenset[int] = frozenset()
    """The images that its path names."""
    fields: Mapping[str, str] = dataclasses.field(default_factory=dict)
    """From `name_pattern`."""


@dataclasses.dataclass(frozen=True)
class Batch:
    """Tables with the same header, schema and screen."""

    sources: Sequence[Source]
    schema: TableSchema
    position: PositionColumns
    eye_columns: Sequence[Columns]
    screen: tuple[int, int] | None
    """As the preambles state it."""

    @property
    def stack(self) -> TableStack:
        return TableStack([source.table for source in self.sources])


@dataclasses.dataclass(frozen=True)
class Inventory:
    batches: Sequence[Batch]
    skipped_files: Mapping[str, str] = dataclasses.field(default_factory=dict)
    """Why each other file was not read, by its relative path."""

    @property
    def files(self) -> list[Path]:
        """The files that are read, with their companions."""
        sources = [source for batch in self.batches for source in batch.sources]
        return sorted({file for source in sources for file in (source.file, *source.table.companions) if file})


def find_in_preamble(table: Table, prefix: str | None) -> str:
    """Returns the text that follows `prefix` in a line above the header, or an empty string."""
    lines = (clean_label(" ".join(row).replace('"', "")).lstrip("# ") for row in table.preamble if prefix)
    pattern = rf"{(prefix or '').rstrip(':')}\s*[:,;\s][:,;\s]*(.*?)[,;\s]*"
    return next((match[1] for line in lines if (match := re.fullmatch(pattern, line, re.IGNORECASE))), "")


def list_frame(frame: pd.DataFrame, options: ReadOptions) -> Inventory:
    if not isinstance(frame, pd.DataFrame):
        raise FixjaxError(f"`fixations` is a path or a pandas data frame, not {type(frame).__name__}")
    if all(frame.index.names) and not set(frame.index.names) & set(frame):
        frame = frame.reset_index()
    table = Table.from_frame("the data frame", frame)
    opened = formats.apply_schema(table, None, options)
    if not opened:
        raise FixjaxError(f"{table.name} has no x and y, only {some_of(table.header, 12)}: {formats.NAME_COLUMNS_HINT}")
    if reason := opened[0].schema.skip_reason:
        raise FixjaxError(f"{table.name} {reason}")
    return Inventory(_make_batches([(Source(entry.table), entry) for entry in opened], options))


def list_files(path: Path, matcher: ImageMatcher, options: ReadOptions, skip: Path | None) -> Inventory:
    """Finds the tables of fixations under `path`; if there are none, those of samples; and else binary maps."""
    if not path.exists():
        raise FixjaxError(f"there is no file or directory {path} for `fixations`")
    if options.name_pattern:
        validate_pattern(options.name_pattern)
    root = path if path.is_dir() else path.parent
    suffixes = formats.SUFFIXES | {""} if options.header else formats.SUFFIXES
    files = files_under(path, suffixes, skip=skip, skip_nested_outputs=True) if path.is_dir() else [path]
    root_names = [clean_label(name) for name in root.resolve().parts[-2:]]
    entries, reasons = [], {}
    for file in tqdm(files, "files", unit="file", disable=None, delay=2, leave=False):
        if file != path and formats.is_redundant(file):
            reasons[file] = "is covered by another file of its recording"
            continue
        opened = formats.open_file(file, matcher, options)
        for entry in opened:
            sheet = [entry.table.sheet] if len(opened) > 1 and entry.table.sheet else []
            source = _parse_path(Source(entry.table, file), root, root_names, sheet, matcher, options.name_pattern)
            if options.name_pattern and not source.fields:
                reasons[file] = f"does not match `name_pattern`, which is {options.name_pattern}"
            elif entry.schema.skip_reason:
                reasons[file] = entry.schema.skip_reason
            elif file != path and _is_other_table(entry):
                reasons[file] = "is a table of areas or of interest points"
            else:
                entries.append((source, entry))
    if fixation_entries := [pair for pair in entries if pair[1].position.row_type is not RowType.SAMPLES]:
        reasons |= {source.file: "holds samples, beside tables of fixations" for source, _ in entries if source.file}
        entries = entries if options.rows == "samples" else fixation_entries
    if not entries and reasons:
        raise FixjaxError("{} {}".format(*next(iter(reasons.items()))))
    inventory = Inventory(_make_batches(entries or [_open_binary_maps(path, root, files, matcher, options)], options))
    skipped = sorted(set(files) - set(inventory.files))
    return Inventory(
        inventory.batches, {file.relative_to(root).as_posix(): reasons.get(file, "has no x and y") for file in skipped}
    )


def _parse_path(
    source: Source, root: Path, root_names: list[str], sheet: list[str], matcher: ImageMatcher, pattern: str | None
) -> Source:
    assert source.file
    directories = source.file.parent.relative_to(root).parts
    names = list(map(clean_label, [*directories, _GAZEPOINT_SUFFIX.sub("", source.file.stem), *sheet]))
    images = [matcher.find_image("/".join([*root_names, *names[:end]])) for end in range(len(names) + 1)]
    label = "/".join(name for name, image in zip(names, images[1:], strict=True) if image == NO_PICTURE)
    paths = [clean_label("/".join([*root_names, *directories, name])) for name in (source.file.stem, source.file.name)]
    fields = (parse_name(pattern, paths, matcher) if pattern else None) or {}
    return dataclasses.replace(source, label=label, images=frozenset(images) - {NO_PICTURE}, fields=fields)


def _is_other_table(entry: formats.OpenedTable) -> bool:
    if find_in_preamble(entry.table, "AOI name"):  # Tobii Studio's areas
        return True
    keywords = {to_keyword(name).removesuffix("px") for name in entry.table.header}
    if not any(header <= keywords for header in _OTHER_HEADERS):
        return False
    columns = resolve_columns(tuple(entry.table.header), entry.schema, entry.position, ())
    return len(keywords) < 8 and all(roles.keys() <= {"image", "x", "y"} for roles in columns)


def _open_binary_maps(
    path: Path, root: Path, files: Sequence[Path], matcher: ImageMatcher, options: ReadOptions
) -> tuple[Source, formats.OpenedTable]:
    image_files = {picture.path.resolve() for picture in matcher.pictures if picture.path}
    candidates = map_files(path) if path.is_dir() else files
    candidates = [
        file for file in candidates if file.suffix.lower() in maps.SUFFIXES and file.resolve() not in image_files
    ]
    if candidates and len(files) <= 2 * len(candidates) and not formats.list_nested_variables(candidates[0]):
        table = binary_maps.read_maps(root, candidates, matcher.pictures)
        return Source(table), formats.OpenedTable(table, binary_maps.SCHEMA, binary_maps.SCHEMA.positions[0])
    raise FixjaxError(formats.describe_unreadable(path, files, options))


def _make_batches(entries: Sequence[tuple[Source, formats.OpenedTable]], options: ReadOptions) -> list[Batch]:
    groups = collections.defaultdict(list)
    for source, (table, schema, position) in entries:
        sides = tuple(map(int, re.findall(r"\d+", find_in_preamble(table, schema.screen_prefix))))
        screen = (sides[0], sides[1]) if len(sides) == 2 and all(sides) else None
        groups[tuple(table.header), schema, position, screen].append(source)
    batches = []
    for (header, schema, position, screen), sources in groups.items():
        try:
            eye_columns = resolve_columns(header, schema, position, tuple(options.columns.items()))
        except LookupError as error:
            raise FixjaxError(f"{sources[0].table.name} {error.args[0]}") from None
        batches += [Batch(part, schema, position, eye_columns, screen) for part in _split_by_size(sources)]
    return batches


def _split_by_size(sources: Sequence[Source]) -> Iterator[Sequence[Source]]:
    """Bounds the rows in memory at once."""
    byte_count = sum(source.file.stat().st_size for source in sources if source.file)
    return itertools.batched(sources, math.ceil(len(sources) / (byte_count // _MAX_BATCH_BYTES + 1)), strict=False)
