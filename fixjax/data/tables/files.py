"""Finds the table in a text file, or in each sheet of a workbook."""

import collections
import csv
import functools
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from fixjax.data.tables.cells import format_cell
from fixjax.data.tables.table import Row, Table
from fixjax.data.tables.text import make_text_opener
from fixjax.errors import FixjaxError

TABLE_SUFFIXES = frozenset({".csv", ".dat", ".ods", ".tab", ".tsv", ".txt", ".xls", ".xlsm", ".xlsx"})
MAX_HEADER_LINE = 200

_DELIMITERS = "\t;,|"
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # the suffix is unreliable: a `.xls` may be text
_NUMBER = re.compile(r"\s*-?[\d.,]*\d(e[-+]?\d+)?\s*", re.IGNORECASE)


def open_tables(path: Path, is_header: Callable[[Row], object]) -> list[Table]:
    """Returns the rows that follow the first one that `is_header`, for a text file or for each sheet of a workbook."""
    with path.open("rb") as file:
        is_workbook = file.read(4) in _WORKBOOK_SIGNATURES
    return _open_sheets(path, is_header) if is_workbook else _open_text_table(path, is_header)


def open_headerless_tables(path: Path, header: Sequence[str]) -> list[Table]:
    """Returns the tables that start at the first row with two numbers, with `header` as their column names."""
    tables = []
    for table in open_tables(path, is_numeric_row):
        value_count = max(index for index, cell in enumerate(table.header, 1) if cell.strip())
        if value_count > len(header) or len(table.header) < len(header):
            raise FixjaxError(f"{table.locate_row(-1)} has {value_count} values, but `header` has {len(header)} names")
        body = functools.partial(_prepend_row, table.header, table.iter_rows)
        tables.append(Table(table.name, list(header), body, table.preamble, table.first_line - 1, table.sheet))
    return tables


def is_numeric_row(row: Row) -> bool:
    return sum(bool(_NUMBER.fullmatch(cell)) for cell in row) > 1


def _prepend_row(first: Row, iter_rows: Callable[..., Any], indices: np.ndarray | None) -> Iterator[Row]:
    yield from (list(first) for _ in range(1 if indices is None else (indices == 0).sum()))
    yield from iter_rows(None if indices is None else indices[indices > 0] - 1)


def _parse_lines(lines: Iterator[str], delimiter: str, is_quoted: bool) -> Any:
    """Returns a CSV reader. If `is_quoted`, a spreadsheet has saved each line as one quoted cell."""
    if is_quoted:
        lines = (line.rstrip("\r\n,;").removeprefix('"').removesuffix('"').replace('""', '"') for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _open_text_table(path: Path, is_header: Callable[[Row], object]) -> list[Table]:
    open_file = make_text_opener(path)
    with open_file() as file:
        lines = [line.lstrip("\ufeff")[: csv.field_size_limit()] for line in itertools.islice(file, MAX_HEADER_LINE)]
    # A comment may list the columns too, so it is the header only if no other line is.
    for number, line in sorted(enumerate(lines), key=lambda entry: entry[1].startswith("#")):
        delimiters = sorted(filter(line.__contains__, _DELIMITERS), key=line.count, reverse=True)
        # Prose has spaces too, so they delimit only a line that is followed by as many values.
        following = lines[min(number + 1, len(lines) - 1)].split()
        if len(following) == len(line.split()) and is_numeric_row(following):
            delimiters.append(" ")
        for delimiter, is_quoted in itertools.product(delimiters, (False, True)[: 1 + line.startswith('"')]):
            header = next(_parse_lines(iter([line]), delimiter, is_quoted))
            if is_header(header):
                parse = functools.partial(_parse_lines, delimiter=delimiter, is_quoted=is_quoted)
                body = functools.partial(_iter_text_rows, path, open_file, parse, number + 1, len(header))
                return [Table(str(path), header, body, [text.split(delimiter) for text in lines[:number]], number + 2)]
    return []


def _iter_text_rows(
    path: Path,
    open_file: Callable[[], TextIO],
    parse: Callable[[Iterator[str]], Any],
    skipped_line_count: int,
    width: int,
    indices: np.ndarray | None,
) -> Iterator[Row]:
    """Yields one row for each line, so that the lines between `indices` can be skipped without parsing."""
    with open_file() as file:
        lines = itertools.islice(file, skipped_line_count, None)  # a title's quotes need not be balanced
        reader = parse(lines)
        if indices is None:
            yield from _iter_all_rows(path, reader, skipped_line_count, width)
            return
        if len(indices) and indices[-1] == len(indices) - 1 and (np.diff(indices) == 1).all():
            yield from itertools.islice(_iter_all_rows(path, reader, skipped_line_count, width), len(indices))
            return
        unparsed_count = 0
        row: Row = []
        for index in indices.tolist():
            gap = index - unparsed_count - reader.line_num
            if gap > 0:
                collections.deque(itertools.islice(lines, gap), 0)
                unparsed_count += gap
            if gap >= 0:  # otherwise the index repeats
                row = next(reader)
            yield row


def _iter_all_rows(path: Path, reader: Any, skipped_line_count: int, width: int) -> Iterator[Row]:
    line_count = 0
    try:
        for row in reader:
            if reader.line_num == line_count + 1:
                yield row
            elif any(cell.count(reader.dialect.delimiter) >= width - 1 for cell in row):
                raise csv.Error  # a stray quotation mark has consumed the following rows
            else:
                yield from [row, *([] for _ in range(line_count + 1, reader.line_num))]
            line_count = reader.line_num
    except csv.Error as error:
        line = skipped_line_count + line_count + 1
        raise FixjaxError(
            f"{path}, line {line} has a quotation mark that is not closed, or a cell over 128 kB"
        ) from error


def _open_sheets(path: Path, is_header: Callable[[Row], object]) -> list[Table]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            can_merge = path.suffix.lower() != ".ods"
            sheets = {name: _read_sheet(workbook, name, can_merge) for name in workbook.sheet_names}
    except CalamineError as error:
        raise FixjaxError(f"cannot read {path} as a workbook: {error}") from error
    tables = []
    for name, cells in sheets.items():
        rows = list(_iter_sheet_rows(cells[:MAX_HEADER_LINE], None))
        number = next((number for number, row in enumerate(rows) if is_header(row)), None)
        if number is not None:
            body = functools.partial(_iter_sheet_rows, cells[number + 1 :])
            tables.append(Table(f"{path}, sheet {name!r}", rows[number], body, rows[:number], number + 2, name))
    return tables


def _read_sheet(workbook: Any, name: str, can_merge: bool) -> list[list[object]]:
    """Returns a sheet's cells, with a vertically merged value in each of its rows. ODS does not report merges."""
    sheet = workbook.get_sheet_by_name(name, load_merged_cells=can_merge)
    cells = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if can_merge else ():
        for row in cells[top + 1 : bottom + 1]:
            row[left : left + 1] = cells[top][left : left + 1]
    return cells


def _iter_sheet_rows(cells: Sequence[Sequence[object]], indices: np.ndarray | None) -> Iterator[Row]:
    for row in cells if indices is None else map(cells.__getitem__, indices.tolist()):
        yield list(map(format_cell, row))
