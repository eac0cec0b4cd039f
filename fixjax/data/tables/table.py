"""Tables that are read in chunks, so that memory follows the columns in use and not the size of the file."""

import dataclasses
import functools
import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from fixjax.data.tables.cells import Cells, LabelParser, Labels, to_texts
from fixjax.errors import FixjaxError

Row = list[str]
Chunk = Callable[[int], Cells]
"""Takes a column's index, and returns its cells in some consecutive rows."""

_MAX_CHUNK_CELLS, _MAX_CHUNK_ROWS = 50_000, 600  # more rows at once would trigger the garbage collector
TABLE_STRIDE = 1 << 32
"""In a `TableStack`, a row's key is its table's index times this, plus its own index."""


@dataclasses.dataclass(frozen=True)
class Table:
    """A text file, a workbook's sheet or a data frame."""

    name: str
    """For messages."""
    header: Row
    body: Callable[[np.ndarray | None], Iterator[Row]] | pd.DataFrame
    """The rows below the header, or a function that yields them: all, or those at ascending indices."""
    preamble: Sequence[Row] = ()
    first_line: int = 2
    """The line number of row 0."""
    sheet: str | None = None
    companions: Sequence[Path] = ()
    """Other files that were read to make it."""
    notes: Sequence[str] = ()
    """What its reader could not resolve."""

    @classmethod
    def from_frame(
        cls, name: object, frame: pd.DataFrame, preamble: Sequence[Row] = (), companions: Sequence[Path] = ()
    ) -> Table:
        return cls(str(name), [str(column) for column in frame.columns], frame, preamble, companions=companions)

    def to_frame(self) -> pd.DataFrame:
        """Returns all cells as text, indexed by line number."""
        rows = [list(row) for chunk in self.iter_chunks() for row in self._iter_chunk_rows(chunk)]
        return pd.DataFrame(rows, pd.RangeIndex(len(rows), name="line") + self.first_line, self.header, object)

    def locate_row(self, row: int) -> str:
        if isinstance(self.body, pd.DataFrame):
            return f"{self.name}, {self.body.index.name or 'row'} {self.body.index[row]}"
        return f"{self.name}, line {self.first_line + row}"

    def iter_chunks(self, rows: np.ndarray | None = None) -> Iterator[Chunk]:
        """Yields all rows, or those at the ascending indices `rows`."""
        if isinstance(self.body, pd.DataFrame):
            frame = self.body if rows is None else self.body.iloc[rows]
            yield lambda column: frame.iloc[:, column]
            return
        width, start, remaining = len(self.header), 0, self.body(rows)
        while chunk := list(itertools.islice(remaining, min(_MAX_CHUNK_CELLS // width + 1, _MAX_CHUNK_ROWS))):
            if set(map(len, chunk)) != {width}:
                for index, row in enumerate(chunk, start):
                    if "".join(row[width:]).strip():
                        raise FixjaxError(
                            f"{self.locate_row(index if rows is None else rows[index])} has {len(row)} values under "
                            f"{width} column names; if they hold commas, save the table with tabs or semicolons"
                        )
                    row += [""] * (width - len(row))
            start += len(chunk)
            yield functools.partial(_get_column, chunk)

    def iter_rows(self, rows: np.ndarray | None = None) -> Iterator[Sequence[str]]:
        """Yields rows as text, without checking their lengths."""
        return (
            self._iter_chunk_rows(next(self.iter_chunks(rows)))
            if isinstance(self.body, pd.DataFrame)
            else self.body(rows)
        )

    def _iter_chunk_rows(self, chunk: Chunk) -> Iterator[Sequence[str]]:
        return zip(*(to_texts(chunk(column)) for column in range(len(self.header))), strict=True)


def _get_column(chunk: list[Row], column: int) -> list[str]:
    return list(map(operator.itemgetter(column), chunk))


@dataclasses.dataclass(frozen=True)
class TableStack:
    """Tables with one header, read as one. Its methods take the ascending keys of rows; see `TABLE_STRIDE`."""

    tables: Sequence[Table]

    @property
    def header(self) -> Row:
        return self.tables[0].header

    @property
    def name(self) -> str:
        other_count = len(self.tables) - 1
        return self.tables[0].name + (f" (and {other_count:,} more with its header)" if other_count else "")

    def locate_row(self, key: int) -> str:
        return self.tables[key // TABLE_STRIDE].locate_row(key % TABLE_STRIDE)

    def iter_chunks(self, keys: np.ndarray) -> Iterator[Chunk]:
        return itertools.chain.from_iterable(table.iter_chunks(rows) for table, rows in self._split_keys(keys))

    def iter_rows(self, keys: np.ndarray) -> Iterator[Sequence[str]]:
        return itertools.chain.from_iterable(table.iter_rows(rows) for table, rows in self._split_keys(keys))

    def read_labels(self, column: int, keys: np.ndarray) -> Labels:
        parser = LabelParser()
        for chunk in self.iter_chunks(keys):
            parser.add_cells(chunk(column))
        return parser.get_labels()

    def _split_keys(self, keys: np.ndarray) -> Iterator[tuple[Table, np.ndarray]]:
        parts = np.split(keys, np.searchsorted(keys, TABLE_STRIDE * np.arange(1, len(self.tables))))
        return ((table, part % TABLE_STRIDE) for table, part in zip(self.tables, parts, strict=True) if len(part))
