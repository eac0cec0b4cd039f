"""The table of the option `trials`, which gives descriptors such as groups, or names each trial's image."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from fixjax.data.dataset import Picture
from fixjax.data.eyetracking.formats.schemas import PLAIN
from fixjax.data.eyetracking.messages import Presentation
from fixjax.data.eyetracking.options import MILLISECONDS_PER_UNIT
from fixjax.data.eyetracking.schema import UNIT_SPELLINGS, VIEWER_NAMES, Header
from fixjax.data.gaze import NO_PICTURE, Trials, some_of
from fixjax.data.name_matching import ImageMatcher, fold_name
from fixjax.data.runs import factorize_keys
from fixjax.data.tables.cells import Labels, NumberParser, clean_label
from fixjax.data.tables.files import open_tables
from fixjax.data.tables.table import Table
from fixjax.errors import FixjaxError

_KEY_NAMES = {"viewer": VIEWER_NAMES, "trial": PLAIN.trial, "image": (*PLAIN.image, "stim file")}
_TIME_NAMES = {"start": ("start", "start time"), "end": ("end", "end time"), "duration": ("duration",)}
_NO_ROW = -1


@dataclasses.dataclass(frozen=True)
class TrialTable:
    name: str
    file: Path | None
    keys: pd.DataFrame
    """Whichever of `viewer`, `trial` and `image` it has, as text."""
    descriptors: pd.DataFrame
    times: dict[str, tuple[np.ndarray, str | None]]
    """By role, the values and the unit in the column's name. It needs `image` and `start`, and no `trial`."""

    @property
    def names_images(self) -> bool:
        return "image" in self.keys and len(self.keys.columns) > 1

    def get_images(self, viewer: Labels | None, trial: Labels | None, is_gaze: np.ndarray) -> Labels:
        """Returns the image of each row of a recording, by its viewer's name and its trial's label."""
        if "trial" in self.keys and trial is None:
            raise self._make_no_trials_error()
        labels = {
            role: column for role, column in (("viewer", viewer), ("trial", trial)) if column and role in self.keys
        }
        groups = factorize_keys(*(column.codes for column in labels.values()))
        first_rows = np.unique(groups, return_index=True)[1]
        keys = pd.DataFrame({role: column[first_rows].to_texts() for role, column in labels.items()})
        rows = self._match_rows(keys, np.bincount(groups, is_gaze) > 0, self.keys[["image"]])
        return Labels.from_texts(np.append(self.keys["image"].to_numpy(), "")[rows])[groups]

    def make_schedule(self, clock_unit: str) -> Callable[[str], list[Presentation]]:
        """Returns a function from a viewer's name to their presentations, in ms."""
        times = {}
        for role, (values, unit) in self.times.items():
            if (unit or clock_unit) not in MILLISECONDS_PER_UNIT:
                raise FixjaxError(f"{self.name}: put the unit in the name of the column {role!r}, as in '{role} ms'")
            times[role] = values * MILLISECONDS_PER_UNIT[unit or clock_unit]
        starts, images = times["start"], self.keys["image"].to_numpy()
        ends = times.get("end", starts + times.get("duration", math.inf))
        keys = _normalize_keys(self.keys.drop(columns="image"))

        def get_presentations(viewer: str) -> list[Presentation]:
            is_match = np.isfinite(starts)
            if "viewer" in keys:
                is_match &= keys["viewer"].to_numpy() == _normalize_key("viewer", viewer)
            rows = np.flatnonzero(is_match)[np.argsort(starts[is_match])]
            if (np.diff(starts[rows]) == 0).any():
                raise FixjaxError(f"{self.name} starts two images at once for {viewer!r}: add a viewer column")
            row_ends = np.fmin(ends[rows], np.append(starts[rows], math.inf)[1:])
            return list(map(Presentation, starts[rows], row_ends, images[rows], strict=True))

        return get_presentations

    def add_descriptors(self, trials: Trials, pictures: Sequence[Picture]) -> tuple[Trials, str]:
        """Returns `trials` with this table's descriptors, and a note that counts the matches."""
        is_shown = trials.picture != NO_PICTURE
        names = np.array([*(picture.name for picture in pictures), ""], object)
        viewers = np.where(trials.viewer_id == "", trials.viewer, trials.viewer_id)
        keys = pd.DataFrame({"viewer": viewers, "trial": trials.label, "image": names[trials.picture]})[list(self.keys)]
        if "trial" in keys and not any(trials.label):
            if "image" not in keys:
                raise self._make_no_trials_error()
            keys = keys.drop(columns="trial")
        table = self
        if "image" in keys:
            matcher = ImageMatcher(pictures)
            images = [names[matcher.find_image(label)] or label for label in self.keys["image"]]
            table = dataclasses.replace(self, keys=self.keys.assign(image=images))
        rows = table._match_rows(keys, is_shown, self.descriptors)
        is_matched = is_shown & (rows != _NO_ROW)
        descriptors = dict(trials.descriptors)
        for name in self.descriptors:
            texts = np.append(self.descriptors[name].to_numpy(), "")[rows]
            existing = descriptors.get(name, texts)
            if (is_matched & (existing != texts) & (existing != "")).any():
                raise FixjaxError(f"{self.name} and the fixations have different values in {name!r}: rename one column")
            descriptors[name] = np.where(is_matched, texts, existing)
        note = f"`trials`, joined on {' and '.join(keys)}, covers {is_matched.sum():,} of {is_shown.sum():,} trials."
        return dataclasses.replace(trials, descriptors=descriptors), note

    def _make_no_trials_error(self) -> FixjaxError:
        return FixjaxError(f'{self.name} lists trials, but the fixations have none: add `columns={{"trial": NAME}}`')

    def _match_rows(self, keys: pd.DataFrame, is_required: np.ndarray, values: pd.DataFrame) -> np.ndarray:
        """Returns this table's row for each of `keys`, or `_NO_ROW`. Rows with equal keys must have equal `values`."""
        table_keys, recorded_keys = _normalize_keys(self.keys[list(keys)]), _normalize_keys(keys)
        table_keys = table_keys[~pd.concat([table_keys, values.add_prefix("value ")], axis=1).duplicated()]
        for row in table_keys.index[table_keys.duplicated()][:1]:
            entry = ", ".join(f"{role} {self.keys.loc[row, role]!r}" for role in keys)
            raise FixjaxError(f"{self.name} has different rows for {entry}: add a column that tells them apart")
        positions = pd.MultiIndex.from_frame(table_keys).get_indexer(pd.MultiIndex.from_frame(recorded_keys))
        for role in keys:
            unused = sorted(set(table_keys[role]) - set(recorded_keys[role]))
            unlisted = sorted(set(recorded_keys[role][is_required]) - set(table_keys[role]))
            # Trials that are left over on both sides may be the same ones, counted from 0 and from 1.
            if unused and unlisted and (role == "trial" or not (positions[is_required] >= 0).any()):
                raise FixjaxError(
                    f"{self.name} does not match the fixations: only it has the {role} {some_of(unused)}, and only "
                    f"they have {some_of(unlisted)}"
                )
        return np.append(table_keys.index, _NO_ROW)[positions]


def _normalize_key(role: str, label: str) -> str:
    return label if role == "image" else fold_name(label.removeprefix("sub-"))


def _normalize_keys(keys: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({role: [_normalize_key(role, label) for label in keys[role]] for role in keys}, keys.index)


def _find_key_columns(names: Sequence[str]) -> dict[str, int]:
    header = Header(names)
    return {role: columns[0] for role, spellings in _KEY_NAMES.items() if (columns := header.find_first(spellings))}


def read_trial_table(source: Path | pd.DataFrame) -> TrialTable:
    """Reads a table with a `viewer`, `trial` or `image` column, under those or similar names."""
    if isinstance(source, pd.DataFrame):
        file, tables = None, [Table.from_frame("the table of trials", source)]
    elif source.is_file():
        file, tables = source, open_tables(source, lambda row: sum(map(bool, row)) > 1 and _find_key_columns(row))
    else:
        raise FixjaxError(f"there is no file {source} for `trials`")
    if not tables or not (key_columns := _find_key_columns(tables[0].header)):
        raise FixjaxError(
            f"{file or 'the data frame'} needs a column viewer, trial or image, and another, for `trials`"
        )
    table, header = tables[0], Header(tables[0].header)
    cells = table.to_frame().set_axis(range(len(header.names)), axis=1).map(clean_label)
    cells = cells[(cells != "").any(axis=1) & (cells != header.names).any(axis=1)].reset_index(drop=True)
    if cells.empty:
        raise FixjaxError(f"{table.name} has column names but no rows, for `trials`")

    times: dict[str, tuple[np.ndarray, str | None]] = {}
    used_columns = set(key_columns.values())
    for role, role_names in _TIME_NAMES.items():
        spellings = [
            (f"{name} {text}", unit) for name in role_names for text, unit in {"": None, **UNIT_SPELLINGS}.items()
        ]
        matches = [(columns[0], unit) for name, unit in spellings if (columns := header.find_columns(name))]
        if matches and "image" in key_columns and "trial" not in key_columns and (role == "start" or times):
            column, unit = matches[0]
            parser = NumberParser(header.names[column], 3)
            parser.add_cells(cells[column].tolist())
            times[role] = parser.get_numbers(parser.decimal_separators or "."), unit
            used_columns.add(column)
    names = {
        column: clean_label(name) for column, name in enumerate(header.names) if name and column not in used_columns
    }
    keys = cells[list(key_columns.values())].set_axis(list(key_columns), axis=1)
    descriptors = cells[list(names)].rename(columns=names)
    return TrialTable(table.name, file, keys, descriptors.loc[:, ~descriptors.columns.duplicated()], times)
