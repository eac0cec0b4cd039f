"""Opens a fixation file as tables with their schemas. A format that is no table has a module, and an entry here."""

import contextlib
import itertools
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from fixjax.data.eyetracking.formats import bids, coco, eyelink, jspsych, salicon
from fixjax.data.eyetracking.formats.schemas import recognize_schema
from fixjax.data.eyetracking.options import ReadOptions
from fixjax.data.eyetracking.schema import PositionColumns, TableSchema
from fixjax.data.gaze import some_of
from fixjax.data.name_matching import ImageMatcher
from fixjax.data.tables.files import (
    MAX_HEADER_LINE,
    TABLE_SUFFIXES,
    is_numeric_row,
    open_headerless_tables,
    open_tables,
)
from fixjax.data.tables.table import Row, Table
from fixjax.errors import FixjaxError

MAX_FILE_BYTES = 2 * 10**9
NAME_COLUMNS_HINT = 'name the columns with `columns={"x": NAME}` and `columns={"y": NAME}`'
_DATA_FRAME_HINT = "build a pandas data frame of image, viewer, x, y and time, and pass it to fixjax.load_images"

type Reader = Callable[[Path, ImageMatcher, ReadOptions], tuple[Table, TableSchema] | None]
"""Returns None for a file of another format."""
_READERS: tuple[tuple[Collection[str], Reader], ...] = (
    ({".asc", ".txt"}, eyelink.read_asc),
    ({".gz"}, bids.read_physio),
    ({".json"}, coco.read_scanpaths),
    ({".json"}, jspsych.read_trials),
    ({".json"}, salicon.read_annotations),
    ({".mat"}, salicon.read_matlab),
)
_NON_TABLE_SUFFIXES = (".gz", ".json", ".mat")
SUFFIXES = TABLE_SUFFIXES.union(*(suffixes for suffixes, _ in _READERS))


class OpenedTable(NamedTuple):
    table: Table
    schema: TableSchema
    position: PositionColumns


def open_file(path: Path, matcher: ImageMatcher, options: ReadOptions) -> list[OpenedTable]:
    """Returns the tables of gaze in `path`: none, one, or one for each sheet or snapshot."""

    def is_header(row: Row) -> bool:
        return jspsych.SAMPLES_COLUMN in row or bool(recognize_schema(tuple(row), *map(options.columns.get, "xy")))

    suffix = path.suffix.lower()
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise FixjaxError(f"{path} is over {MAX_FILE_BYTES // 10**9} GB: export fewer columns, or a file a viewer")
        for suffixes, read in _READERS:
            if suffix in suffixes and (result := read(path, matcher, options)):
                return [OpenedTable(*result, result[1].positions[0])]
        if suffix in _NON_TABLE_SUFFIXES:
            return []
        tables = open_headerless_tables(path, options.header) if options.header else open_tables(path, is_header)
        return [opened for table in tables for opened in apply_schema(table, path, options)]
    except OSError as error:
        raise FixjaxError(f"cannot read {path}: {error.strerror or error}") from error


def apply_schema(table: Table, path: Path | None, options: ReadOptions) -> list[OpenedTable]:
    if jspsych.SAMPLES_COLUMN in table.header:
        return [
            OpenedTable(
                jspsych.expand_samples(table.name, table.to_frame()), jspsych.SCHEMA, jspsych.SCHEMA.positions[0]
            )
        ]
    if not (match := recognize_schema(tuple(table.header), *map(options.columns.get, "xy"))):
        return []
    schema, position = match
    return [
        OpenedTable(part, schema, position) for part in (schema.prepare(table, path) if schema.prepare else [table])
    ]


def is_redundant(file: Path) -> bool:
    """Tests for Gazepoint's second copy of a viewer's fixations, or a BIDS file that is read with its other eye."""
    twin = file.name.replace("_all_gaze.", "_fixations.")
    return (twin != file.name and file.with_name(twin).exists()) or file in bids.list_eye_files(file)[1:]


def list_nested_variables(path: Path) -> list[str]:
    """Describes the cell arrays and structs in a MATLAB file. Any other file has none."""
    import scipy.io

    with contextlib.suppress(Exception):  # SciPy raises many types for other files
        variables = scipy.io.whosmat(path) if path.suffix.lower() == ".mat" else []
        return [
            f"{name} ({'x'.join(map(str, shape))} {kind})"
            for name, shape, kind in variables
            if kind in ("cell", "struct")
        ]
    return []


def describe_unreadable(path: Path, files: Sequence[Path], options: ReadOptions) -> str:
    """Returns an error message for `files` without gaze, which says what the largest holds instead."""
    if options.header:
        return f"{path} has no rows of numbers, or `header` has no x and y: it is {','.join(options.header)}"
    for file in sorted(files, key=lambda file: file.stat().st_size)[-1:]:
        if variables := ", ".join(list_nested_variables(file)):
            return f"{file} holds MATLAB's {variables}, not a table: read it with scipy.io.loadmat, {_DATA_FRAME_HINT}"
        if file.suffix.lower() not in _NON_TABLE_SUFFIXES and (tables := open_tables(file, lambda row: len(row) > 1)):
            return f"{file} {_describe_table(tables[0])}"
    return (
        f"{path} has no table with columns x and y, or an eye tracker's, in its first {MAX_HEADER_LINE} lines: "
        f'{NAME_COLUMNS_HINT}; or, for files without a header or a suffix, add `header="x,y"`'
    )


def _describe_table(table: Table) -> str:
    if is_numeric_row(table.header):
        return f'has no header: name its {len(table.header)} columns, as in `header="x,y,start,end"`'
    rows, names = list(itertools.islice(table.iter_rows(), MAX_HEADER_LINE)), some_of(table.header, 12)
    cells = (pair for row in rows for pair in zip(table.header, row, strict=False))
    if array_columns := sorted({name for name, cell in cells if cell.startswith(("[[", "[{"))}):
        return f"holds arrays in the cells of {some_of(array_columns)}: expand them, {_DATA_FRAME_HINT}"
    if (width := max(map(len, rows), default=0)) > len(table.header) > 2:
        return (
            f"has rows of {width} values under {len(table.header)} names, {names}, and no x and y: {_DATA_FRAME_HINT}"
        )
    return f"has no columns x and y, nor an eye tracker's, but {names}: {NAME_COLUMNS_HINT}"
