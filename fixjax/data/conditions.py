"""Picks trials by what their columns say, and fixations by when they began."""

import dataclasses
import re
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from fixjax.data.account import accounted
from fixjax.data.dataset import Dataset
from fixjax.data.fixations import KEY
from fixjax.data.gaze import some_of
from fixjax.data.name_matching import ImageMatcher, fold_name
from fixjax.data.tables.cells import clean_label, to_keyword, to_texts
from fixjax.errors import FixjaxError

_CONDITION = re.compile(r"(.+?)(!=|==?)(.*)", re.DOTALL)
_LISTED = 12
_MISSING_LABELS = frozenset({"", ".", "na", "n/a", "#n/a", "<na>", "nan"})


def find_column(trials: pd.DataFrame, name: str, option: str) -> str:
    """Returns the column that `name` means, however it is typed."""
    columns = [str(column) for column in trials if column != "lost"]
    matches = [name] if name in columns else [column for column in columns if to_keyword(column) == to_keyword(name)]
    if len(matches) != 1:
        raise FixjaxError(
            f"`{option}` names the column {name!r}, but those that are constant within each trial are "
            f"{some_of(columns, _LISTED)}; if {name!r} changes between one viewer's rows on an image, add a trial "
            "column or make the viewer identifiers unique"
        )
    return matches[0]


def normalize_label(label: str, column: str) -> str:
    """Returns the form in which values of `column` are compared.

    A descriptor's labels ignore letter case and surrounding spaces, and a missing one becomes empty. Image and viewer
    names are exact.
    """
    if column in KEY:
        return label
    label = label.strip().casefold()
    return "" if label in _MISSING_LABELS else label


def get_labels(column: pd.Series) -> pd.Series:
    """Returns `column` as text, with the most frequent spelling of each label, and empty where it is missing."""
    labels = pd.Series(to_texts(column), column.index, object)
    keys = {label: normalize_label(label, str(column.name)) for label in labels.value_counts().index}
    spellings = {key: label for label, key in reversed(keys.items())} | {"": ""}
    return labels.map({label: spellings[key] for label, key in keys.items()}).astype(object)


def split_viewers(data: Dataset, column: str) -> Dataset:
    """Returns `data` with each viewer identifier that has several labels in `column` split into one viewer a label.

    Viewer `1` with the labels `control` and `patient` becomes `1 (control)` and `1 (patient)`.
    """
    tables = data._on(data.all_pictures)
    viewers, labels = tables.trials["viewer"], get_labels(tables.trials[column])
    viewer_ids = viewers.map(data.viewer_ids)
    label_counts = labels.mask(labels == "").groupby(viewer_ids.mask(viewer_ids == "", viewers)).transform("nunique")
    suffixes = (" (" + labels + ")").where((label_counts > 1) & (labels != ""), "")
    viewers, viewer_ids = viewers + suffixes, (viewer_ids + suffixes).mask(viewer_ids == "", "")
    tables = tables.rename_viewers(viewers.astype(str))
    data = dataclasses.replace(data, viewer_ids=dict(zip(viewers, viewer_ids, strict=True)))
    return accounted(data, tables.handed_to(data.all_pictures), tables, data.dropped)


def _meant(data: Dataset, column: pd.Series, value: str) -> list[str]:
    """Returns the column's values that `value` means: itself, or else those that it lists with commas."""
    known, value = get_labels(column).unique().tolist(), clean_label(value)
    key = normalize_label(value, str(column.name))
    if matches := [label for label in known if normalize_label(label, str(column.name)) == key]:
        return matches
    if alike := [label for label in known if fold_name(label) == fold_name(value)]:
        return alike
    if column.name == "image" and (indices := ImageMatcher(data.all_pictures).find_candidates(value)):
        return [data.all_pictures[index].name for index in indices]
    if "," in value:
        return [one for part in value.split(",") for one in _meant(data, column, part)]
    raise FixjaxError(f"no trial has {value!r} as its {column.name}: there are {some_of(known, _LISTED)}")


def where(data: Dataset, conditions: Iterable[str]) -> Dataset:
    trials = _whole(data, "where").trials
    values: dict[tuple[str, bool], list[str]] = {}
    for condition in conditions:
        if not (match := _CONDITION.fullmatch(condition)):
            raise FixjaxError(f"`where` must be like group=old or viewer!=P07, not {condition!r}")
        column = find_column(trials, match[1].strip(), "where")
        values.setdefault((column, match[2] != "!="), []).extend(_meant(data, trials[column], match[3]))
    for (column, is_included), names in values.items():
        data = _with_values(data, column, names, is_included)
    if not any(len(picture.fixations) for picture in data.all_pictures):
        raise FixjaxError("no fixation meets every condition of `where`")
    return data


def _with_values(data: Dataset, column: str, names: Sequence[str], is_included: bool) -> Dataset:
    reason = f"in trials whose {column} was {'not ' * is_included}{' or '.join(f'“{name}”' for name in names)}"
    keys = {normalize_label(name, column) for name in names}

    def is_selected(trials: pd.DataFrame) -> pd.Series:
        labels = pd.Series(to_texts(trials[column]), trials.index, object)
        return (
            labels.isin([label for label in labels.unique() if normalize_label(label, column) in keys]) == is_included
        )

    return data.filter(trials=is_selected, reason=reason)


def window(data: Dataset, start: float, end: float) -> Dataset:
    if not start < end:
        raise FixjaxError(f"`window` must end after it starts, not run from {start:g} to {end:g} ms")
    fixations = _whole(data, "window").fixations
    onsets = fixations.groupby(KEY)["onset"].count()
    if not onsets.any():
        raise FixjaxError("`window` needs the fixations' onsets, and these have none: `first` selects by their order")
    if len(untimed := onsets.index[onsets == 0]):
        raise FixjaxError(
            f"`window` needs the fixations' onsets, and {len(untimed):,} of the {len(onsets):,} trials have none, of "
            f"{some_of(untimed.unique('viewer'))}: leave them out with `where`"
        )

    def begins_within(table: pd.DataFrame) -> pd.Series:
        return table["onset"].between(start, end, inclusive="left")

    span = f"from {start:g} ms on" if np.isinf(end) else f"from {start:g} to {end:g} ms"
    if not begins_within(fixations).any():
        first, last = fixations["onset"].agg(["min", "max"])
        raise FixjaxError(f"no fixation begins in the `window` {span}: the onsets run from {first:g} to {last:g} ms")
    return data.filter(fixations=begins_within, reason=f"that did not begin in the window {span}")


def _whole(data: Dataset, option: str) -> Dataset:
    if not any(len(picture.fixations) for picture in data.all_pictures):
        raise FixjaxError(f"`{option}` selects among fixations, and there are none: give `fixations`")
    return dataclasses.replace(data, step=1)
