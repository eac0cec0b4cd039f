"""Reads the HDF5 files that pysaliency writes."""

import contextlib
import functools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fixjax.data.dataset import Dataset, Picture
from fixjax.data.eyetracking.options import MILLISECONDS_PER_UNIT, find_plausible_unit
from fixjax.data.gaze import NO_PICTURE, Gaze
from fixjax.data.pictures.arrays import array_picture
from fixjax.data.pictures.finding import open_named, picture_names
from fixjax.data.runs import factorize_keys, mark_run_starts
from fixjax.errors import FixjaxError

_SUBJECT = ("subject", "subjects", "train_subjects", "scanpath_attributes/subject")
_DURATIONS = ("duration", "durations", "scanpath_fixation_attributes/durations", "fixation_attributes/durations")
_NOT_DESCRIPTORS = ("x", "y", "t", "n", "lengths", "scanpath_index", *_SUBJECT, *_DURATIONS)


def load_pysaliency(folder: Path | None) -> tuple[Dataset, Gaze | None]:
    if folder is None:
        raise FixjaxError("the data set pysaliency needs `data_dir`, the folder with stimuli.hdf5 and fixations.hdf5")
    stimuli, fixations = folder / "stimuli.hdf5", folder / "fixations.hdf5"
    if not stimuli.exists():
        raise FixjaxError(f"there is no {stimuli}: write it with pysaliency's stimuli.to_hdf5, or check `data_dir`")
    names, pictures, unreadable = _read_stimuli(stimuli)
    if not fixations.exists():
        note = f"There is no {fixations.name}, so there are no fixations."
        return Dataset(folder.resolve().name, tuple(pictures), unreadable, (note,), (stimuli,)), None
    dataset = Dataset(folder.resolve().name, tuple(pictures), unreadable, inputs=(stimuli, fixations))
    return dataset, _read_fixations(fixations, names, pictures)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import h5py

    try:
        with h5py.File(path, "r") as file:
            yield file
    except (OSError, LookupError, ValueError, TypeError) as error:
        cause = " ".join(str(error).split())
        raise FixjaxError(f"cannot read {path} as pysaliency's {path.stem}: {cause}") from error


def _read_stimuli(path: Path) -> tuple[list[str], list[Picture], dict[str, str]]:
    """Returns every stimulus's name in the file's order, the pictures in name order, and those that are unreadable."""
    with _opened(path) as file:
        if "filenames" in file:
            stored = (name.decode().replace("\\", "/") for name in file["filenames"][...])
            files = [Path(os.path.normpath(path.absolute().parent / name)) for name in stored]
            root = os.path.commonpath([file.parent for file in files])
            within = {file.relative_to(root): file for file in files}
            names = picture_names(within)
            return [names[file.relative_to(root)] for file in files], *open_named(within)
        count = int(file.attrs["size"])
        pictures = [
            array_picture(
                f"{index:0{len(str(count - 1))}}", file[str(index)].shape, functools.partial(_read_array, path, index)
            )
            for index in range(count)
        ]
    return [picture.name for picture in pictures], pictures, {}


def _read_array(path: Path, index: int) -> np.ndarray:
    with _opened(path) as file:
        return file[str(index)][...]


def _read_fixations(path: Path, names: Sequence[str], pictures: Sequence[Picture]) -> Gaze:
    index = {picture.name: index for index, picture in enumerate(pictures)}
    with _opened(path) as file:
        group = file.get("scanpaths", file)
        stimulus, subject, scanpaths, descriptors = (_from_rows if "x" in group else _from_scanpaths)(group)
        if len(stimulus) and not 0 <= stimulus.min() <= stimulus.max() < len(names):
            raise ValueError(f"it names stimulus {stimulus.max()}, but there are only {len(names)}")
        picture = np.array([index.get(name, NO_PICTURE) for name in names])[stimulus.astype(int)]
        texts = {name: np.array(list(map(_text, values.tolist())), object) for name, values in descriptors.items()}
        has_viewer_ids = any(name in group for name in _SUBJECT)
        gaze = Gaze.of_scanpaths(picture, subject.astype(int), scanpaths, texts, has_viewer_ids=has_viewer_ids)
    steps = np.diff(gaze.onset)[np.diff(gaze.trial) == 0]
    # Where pysaliency has no times, it counts the fixations in their place.
    gaze.onset[:] *= np.nan if np.isin(steps, (0, 1)).all() else _infer_time_scale(steps)
    gaze.duration[:] *= _infer_time_scale(gaze.duration)
    return gaze


def _infer_time_scale(spans: np.ndarray) -> float:
    """Returns the milliseconds in the unit that makes `spans` last as fixations do, or NaN if none does."""
    unit = find_plausible_unit(np.median(spans[spans > 0]), (40, 30_000)) if (spans > 0).any() else "ms"
    return MILLISECONDS_PER_UNIT[unit] if unit else np.nan


def _text(value: object) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def _read(group: Any, names: Sequence[str], default: Any = None) -> np.ndarray:
    name = next((name for name in names if name in group), names[0])
    return group[name][...] if name in group or default is None else default


def _columns(group: Any, length: int) -> dict[str, np.ndarray]:
    """Returns the attributes that have one value a row."""
    others = (name for name in group if name not in _NOT_DESCRIPTORS)
    return {name: group[name][...] for name in others if getattr(group[name], "shape", None) == (length,)}


def _from_scanpaths(group: Any) -> tuple[np.ndarray, np.ndarray, list[np.ndarray], dict[str, np.ndarray]]:
    """Returns each trial's stimulus, subject, fixations and attributes, from `FixationTrains` or `Scanpaths`."""
    x, y = _read(group, ("xs", "train_xs")), _read(group, ("ys", "train_ys"))
    unknown = np.full(x.shape, np.nan)
    times = (_read(group, names, unknown) for names in (("train_ts", "fixation_attributes/ts"), _DURATIONS[2:]))
    values = np.stack([x, y, *(np.hstack([one, unknown])[:, : x.shape[1]] for one in times)], axis=-1)
    scanpaths = [padded[~np.isnan(padded[:, 0])] for padded in values]
    descriptors = _columns(group.get("scanpath_attributes", {}), len(x))
    return _read(group, ("n", "train_ns")), _read(group, _SUBJECT[2:], np.arange(len(x))), scanpaths, descriptors


def _from_rows(group: Any) -> tuple[np.ndarray, np.ndarray, list[np.ndarray], dict[str, np.ndarray]]:
    """Returns the same from `Fixations`."""
    x, y, stimulus, subject = (_read(group, names) for names in (("x",), ("y",), ("n",), _SUBJECT[:2]))
    times = (_read(group, names, np.full(len(x), np.nan)) for names in (("t",), _DURATIONS[:2]))
    viewing = factorize_keys(stimulus, subject, _read(group, ("scanpath_index",), stimulus))
    order = np.argsort(viewing, kind="stable")
    values = np.stack([x, y, *times], axis=-1, dtype=np.float64)[order]
    begins = mark_run_starts(viewing[order]) | (np.diff(values[:, 2], prepend=np.nan) < 0)
    columns = {name: column[order] for name, column in _columns(group, len(x)).items()}
    descriptors = {
        name: column[begins] for name, column in columns.items() if not (mark_run_starts(column) & ~begins).any()
    }
    return stimulus[order][begins], subject[order][begins], np.split(values, np.flatnonzero(begins))[1:], descriptors
