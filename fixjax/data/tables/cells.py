"""Parses the cells of a column as labels or as numbers, one chunk at a time."""

import collections
import dataclasses
import functools
import itertools
import math
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Sequence

import numpy as np
import pandas as pd

type Cells = Sequence[str] | pd.Series

INVALID_NUMBER, REPEATED_HEADER = math.inf, -math.inf
"""The sentinels for a cell that holds other text, and for one that repeats its column's name."""

_MISSING_NUMBERS = frozenset({"", ".", "-", "--", "na", "n/a", "#n/a", "nan", "none", "null"})
_COMMON_MISSING_NUMBERS = dict.fromkeys(("", ".", "-", "NA"), "nan")
_SPACE_OR_UNIT = re.compile(r"[\s\0]|[\[(]?(px|pixels?|ms)[\])]?$")
_TIME_OF_DAY = re.compile(r"(?<![\d:])(\d\d?):(\d\d):(\d\d)(?:[.,:](\d+))?\s*$")


@dataclasses.dataclass(frozen=True)
class Labels:
    """A dictionary-encoded column of text."""

    names: Sequence[str]
    codes: np.ndarray
    """int `[N]`: each row's index into `names`."""

    @classmethod
    def from_texts(cls, texts: Iterable[str]) -> Labels:
        codes, names = pd.factorize(np.fromiter(texts, object))
        return cls(names.tolist(), codes.astype(np.int32))

    def __getitem__(self, rows: np.ndarray | slice) -> Labels:
        return Labels(self.names, self.codes[rows])

    def map_names(self, function: Callable[[str], str]) -> Labels:
        """Returns the column with `function` applied to each name. Names that become equal get one code."""
        return Labels.from_texts(map(function, self.names))[self.codes]

    def get_mask(self, predicate: Callable[[str], object]) -> np.ndarray:
        """Returns bool `[N]`: `predicate` of each row's text."""
        return np.array([bool(predicate(name)) for name in self.names], bool)[self.codes]

    def to_texts(self) -> np.ndarray:
        return np.array(self.names, object)[self.codes]


def clean_label(text: str) -> str:
    return unicodedata.normalize("NFC", text).replace("\xa0", " ").strip(" \t\r\n\0")


@functools.lru_cache(maxsize=16384)
def to_keyword(text: str) -> str:
    """Returns `text` without letter case, spaces or punctuation, which is how column names are compared."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", text).casefold()))


def format_cell(value: object) -> str:
    return str(value).removesuffix(".0") if isinstance(value, float | np.floating) else str(value)


def to_texts(cells: Cells) -> Sequence[str]:
    """Returns cells as text, with an empty string for a missing value."""
    if not isinstance(cells, pd.Series):
        return cells
    codes, values = (cells.map(format_cell, na_action="ignore") if cells.dtype == object else cells).factorize()
    return np.array([*map(format_cell, values), ""], object)[codes].tolist()


class LabelParser:
    """Accumulates chunks of a column into `Labels`."""

    def __init__(self) -> None:
        self._codes: dict[str, int] = collections.defaultdict(itertools.count().__next__)
        self._chunks = [np.empty(0, np.int32)]

    def add_cells(self, cells: Cells) -> None:
        self._chunks.append(np.fromiter(map(self._codes.__getitem__, to_texts(cells)), np.int32, len(cells)))

    def get_labels(self) -> Labels:
        return Labels(list(self._codes), np.concatenate(self._chunks)).map_names(clean_label)


class NumberParser:
    """Accumulates chunks of a column into numbers. `1,096` stays ambiguous until the decimal separator is known.

    Args:
        column_name: a cell that repeats it becomes `REPEATED_HEADER`.
        max_leading_digits: how many digits may precede a thousands separator.
    """

    def __init__(self, column_name: str, max_leading_digits: int) -> None:
        self.decimal_separators: set[str] = set()
        self.ambiguous_rows: dict[str, list[np.ndarray]] = collections.defaultdict(list)
        """By separator, the rows in which it may separate decimals or thousands."""
        ambiguous = rf" *-?[1-9]\d{{0,{max_leading_digits - 1}}}[.,]\d{{3}} *(?![^\x1f])"
        self._has_decimals = re.compile(rf"(?<![^\x1f])(?!{ambiguous})[^\x1f]*[.,]").search
        self._column_name = column_name.strip()
        self._chunks = [np.empty(0)]
        self._row_count = 0

    def add_cells(self, cells: Cells) -> None:
        if isinstance(cells, pd.Series) and cells.dtype.kind in "iuf":
            values = cells.to_numpy(np.float64, copy=True, na_value=np.nan)
            values[np.isinf(values)] = np.nan
        else:
            cells = to_texts(cells)
            try:
                values = self._parse_chunk(cells)
            except ValueError:
                values = np.array([self._parse_cell(cell, row) for row, cell in enumerate(cells, self._row_count)])
        self._chunks.append(values)
        self._row_count += len(values)

    def get_numbers(self, decimal_separators: Collection[str]) -> np.ndarray:
        """Returns the column, once. In an ambiguous row, any other separator is that of thousands."""
        values, self._chunks = np.concatenate(self._chunks), []
        for separator in self.ambiguous_rows.keys() - decimal_separators:
            rows = np.concatenate(self.ambiguous_rows[separator])
            values[rows] = np.rint(1000 * values[rows])
        return values

    def _parse_chunk(self, cells: Sequence[str]) -> np.ndarray:
        """The fast path. It raises `ValueError` unless all cells are plain numbers with one kind of separator."""
        cells = list(map(_COMMON_MISSING_NUMBERS.get, cells, cells, strict=False))
        joined = "\x1f".join(cells)
        separators = {separator for separator in ".," if separator in joined}
        if len(separators) > 1:
            raise ValueError
        values = np.array([cell.replace(",", ".") for cell in cells] if "," in separators else cells, np.float64)
        values[np.isinf(values)] = np.nan
        for separator in separators - self.decimal_separators:
            if self._has_decimals(joined):
                self.decimal_separators.add(separator)
            else:
                rows = self._row_count + np.flatnonzero([separator in cell for cell in cells])
                self.ambiguous_rows[separator].append(rows)
        return values

    def _parse_cell(self, cell: str, row: int) -> float:
        if cell.strip() == self._column_name:
            return REPEATED_HEADER
        if ":" in cell and (clock := _TIME_OF_DAY.search(cell)):
            return 3600 * int(clock[1]) + 60 * int(clock[2]) + float(f"{clock[3]}.{clock[4] or 0}")
        cell = _SPACE_OR_UNIT.sub("", unicodedata.normalize("NFKC", cell).casefold()).replace("\N{MINUS SIGN}", "-")
        if cell in _MISSING_NUMBERS:
            return math.nan
        last_separator, other_separator = ",." if cell.rfind(",") > cell.rfind(".") else ".,"
        digits = cell.replace(other_separator, "")
        if re.fullmatch(r"-?\d{1,3}([.,]\d{3}){2,}", digits):
            digits = digits.replace(last_separator, "")
        try:
            value = float(digits.replace(",", "."))
        except ValueError:
            return INVALID_NUMBER
        if last_separator in digits and self._has_decimals(cell):
            self.decimal_separators.add(last_separator)
        elif last_separator in digits:
            self.ambiguous_rows[last_separator].append(np.array([row]))
        return value if math.isfinite(value) else math.nan
