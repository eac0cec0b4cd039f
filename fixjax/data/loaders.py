"""The two ways to get a `Dataset`: by name, or from pictures and an eye tracker's files."""

import dataclasses
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fixjax.data.dataset import Dataset, SigmaSource
from fixjax.data.datasets.published import PUBLISHED, PUBLISHED_SIGMA, load_published
from fixjax.data.display import CoordinateSystem, Display
from fixjax.data.eyetracking.options import ReadOptions
from fixjax.data.gaze import Gaze, extents
from fixjax.data.pictures.arrays import open_arrays
from fixjax.data.pictures.finding import find_pictures, open_named, shrink
from fixjax.errors import FixjaxError

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from fixjax.data.trial_table import TrialTable

COORDINATES = tuple(system.value for system in CoordinateSystem)

DATASETS = {name: published.description for name, published in PUBLISHED.items()} | {
    "pysaliency": "pysaliency's stimuli.hdf5 and fixations.hdf5, in `data_dir`",
    "tfds:NAME": "any TensorFlow Datasets data set of images; tfds:NAME@SPLIT takes one split (extra: tfds)",
}


def load_dataset(
    name: str,
    data_dir: Path | str | None = None,
    *,
    trials: Path | str | pd.DataFrame | None = None,
    first: int | None = None,
    sigma: float | None = None,
    max_side: int | None = None,
) -> Dataset:
    """Loads one of `DATASETS`.

    Args:
        name: `mit1003`, `osie`, `pysaliency` or `tfds:NAME`.
        data_dir: Where it lies. Without it, the data set is downloaded once.
        trials: A table that adds descriptors, as for `load_images`.
        first: How many of each viewer's fixations on a picture to keep; 0 is all. By default, five on MIT1003 and
            all elsewhere.
        sigma: The standard deviation of a fixation map's Gaussian, in pixels. By default 24 on MIT1003 and OSIE, as in
            the benchmark, and elsewhere proportional to the displayed size.
        max_side: Shrinks any picture with a longer side to this many pixels, and its fixations with it.
    """
    from fixjax.data.datasets.pysaliency import load_pysaliency
    from fixjax.data.datasets.tfds import load_tfds

    _check(first, sigma)
    directory = Path(data_dir).expanduser() if data_dir else None
    sigma_source = None
    if known := re.match(rf"(?:tfds:)?({'|'.join(PUBLISHED)})\b", name.lower()):
        first = PUBLISHED[known[1]].first if first is None else first
        if sigma is None:
            sigma, sigma_source = PUBLISHED_SIGMA, SigmaSource.BENCHMARK
    gaze: Gaze | None
    if name.lower() in PUBLISHED:
        dataset, gaze = load_published(name.lower(), directory, first, sigma)
    elif name.lower() == "pysaliency":
        dataset, gaze = load_pysaliency(directory)
    elif name.startswith("tfds:"):
        dataset, gaze = load_tfds(name.removeprefix("tfds:"), directory)
    else:
        raise FixjaxError(f"unknown data set {name!r}: choose from {', '.join(DATASETS)}")
    settings = {"dataset": name, "data_dir": directory and str(directory)}
    dataset = dataclasses.replace(dataset, settings=settings, sigma_source=sigma_source)
    dataset, trial_table = _read_trial_table(dataset, trials)
    return _finished(dataset, gaze, trial_table, first, sigma, max_side, Display())


def load_images(
    images: Path | str | Mapping[str, Any],
    fixations: Path | str | pd.DataFrame | None = None,
    *,
    screen: tuple[int, int] | None = None,
    fit: bool = False,
    scale: float | None = None,
    place: tuple[float, ...] | None = None,
    columns: Mapping[str, str | None] | None = None,
    name_pattern: str | None = None,
    coordinates: str | None = None,
    trials: Path | str | pd.DataFrame | None = None,
    rows: str | None = None,
    time_unit: str | None = None,
    event_column: str | None = None,
    onset_message: str | None = None,
    header: str | Sequence[str] | None = None,
    gaze_samples: bool = False,
    first: int | None = None,
    sigma: float | None = None,
    max_side: int | None = None,
    skip: Path | None = None,
) -> Dataset:
    """Loads a study of your own.

    Args:
        images: A folder of pictures, one picture, or arrays by name.
        fixations: A table, an eye tracker's export or a benchmark's ground truth; a folder of them; or a data frame.
        screen: The `(width, height)` of the screen at whose centre the pictures were shown.
        fit: Whether they were scaled to fit it, or `place`.
        scale: Their size as shown, over that of their files.
        place: The `(left, top)` of their corner on the screen, or the `(left, top, width, height)` that they filled.
        columns: The names of the columns for any of `image`, `viewer`, `trial`, `x`, `y`, `time` and `duration`.
        name_pattern: What the files' names say, such as `{viewer}_{image}_*`.
        coordinates: One of `COORDINATES`, in place of what the file's layout implies.
        trials: A table that is joined on whichever of `viewer`, `trial` and `image` it has. It adds descriptors such as
            groups, or names each trial's image; with a column `start`, it says when each image was on the screen.
        rows: "fixations" or "samples", in place of what the table declares or its values suggest.
        time_unit: "ms", "s", "us" or "ns", for the columns whose names state no unit.
        event_column: The column that labels fixations, or `NAME=VALUE` if their label is a code.
        onset_message: Text in the message at which the image appears.
        header: The column names of files that have none, such as "x,y,start,end".
        gaze_samples: Takes every row as a fixation even if the rows look like raw samples.
        first: How many of each viewer's fixations on a picture to keep; by default all.
        sigma: The standard deviation of a fixation map's Gaussian, in pixels. By default it is proportional to the
            displayed size.
        max_side: Shrinks any picture with a longer side to this many pixels, and its fixations with it.
        skip: An output folder whose contents are not inputs.
    """
    _check(first, sigma)
    named = {role: name for role, name in (columns or {}).items() if name}
    display = Display(screen, fit, scale, place)
    header = [name.strip() for name in header.split(",")] if isinstance(header, str) else header
    options = ReadOptions(
        display,
        named,
        name_pattern,
        coordinates,
        rows,
        time_unit,
        event_column,
        onset_message,
        header,
        gaze_samples,
        first,
        sigma,
    )
    if isinstance(images, Mapping):
        dataset = Dataset("arrays", tuple(open_arrays(images)), settings={"images": "arrays"})
    else:
        directory = Path(images).expanduser()
        pictures, unreadable = open_named(find_pictures(directory, skip=skip))
        dataset = Dataset(
            directory.resolve().name, tuple(pictures), unreadable=unreadable, settings={"images": str(directory)}
        )
    dataset, trial_table = _read_trial_table(dataset, trials)
    gaze = None
    stated_zoom: np.ndarray | float = math.nan
    if fixations is not None and not (isinstance(fixations, str) and not fixations):
        from fixjax.data.eyetracking.study import read_recordings

        source = Path(fixations).expanduser() if isinstance(fixations, str | Path) else fixations
        dataset, gaze, display, stated_zoom = read_recordings(source, dataset, options, trial_table, skip)
        fixation_settings = _get_fixation_settings(source, options, display)
        dataset = dataclasses.replace(dataset, settings={**dataset.settings, **fixation_settings})
    if fit and not (display.screen or place):
        raise FixjaxError("`fit=True` needs the screen's size: add `screen=(W, H)`")
    return _finished(dataset, gaze, trial_table, first, sigma, max_side, display, stated_zoom)


def _get_fixation_settings(source: Path | pd.DataFrame, options: ReadOptions, display: Display) -> dict[str, Any]:
    """Returns the arguments that the fixations were read with. `display` includes a screen that the files state."""
    others = {name: value for name, value in vars(options).items() if name not in ("display", "first", "sigma")}
    settings = {"fixations": str(source) if isinstance(source, Path) else "a data frame", **vars(display), **others}
    return {name: value for name, value in settings.items() if value}


def _read_trial_table(dataset: Dataset, trials: Path | str | pd.DataFrame | None) -> tuple[Dataset, TrialTable | None]:
    """Returns `dataset` with `trials` among its settings, and that table."""
    if trials is None:
        return dataset, None
    from fixjax.data.trial_table import read_trial_table

    table = read_trial_table(Path(trials).expanduser() if isinstance(trials, str | Path) else trials)
    settings = {**dataset.settings, "trials": str(table.file or "a data frame")}
    return dataclasses.replace(dataset, settings=settings), table


def _check(first: int | None, sigma: float | None) -> None:
    if first is not None and first < 0:
        raise FixjaxError(f"`first` must be 0, for all fixations, or more, not {first}")
    if sigma is not None and not 0 < sigma < math.inf:
        raise FixjaxError(f"`sigma` must be a number of pixels above 0, not {sigma}")


def _finished(
    dataset: Dataset,
    gaze: Gaze | None,
    trial_table: TrialTable | None,
    first: int | None,
    sigma: float | None,
    max_side: int | None,
    display: Display,
    stated_zoom: np.ndarray | float = math.nan,
) -> Dataset:
    extent = extents(dataset.all_pictures)
    pictures = tuple(
        shrink(dataclasses.replace(picture, sigma=sigma or default_sigma), max_side)
        for picture, default_sigma in zip(
            dataset.all_pictures, display.estimate_sigma(extent, stated_zoom).tolist(), strict=True
        )
    )
    if sigma:
        sigma_source = dataset.sigma_source or SigmaSource.USER
    else:
        sigma_source = SigmaSource.SCREEN_SIZE if display.screen else SigmaSource.IMAGE_SIZE
    settings = dict(dataset.settings)
    if gaze is not None:
        settings |= {"first": first or 0, "sigma": sigma or "estimated"}
    if any(min(picture.scale) < 1 for picture in pictures):
        settings["max_side"] = max_side
    dataset = dataclasses.replace(dataset, all_pictures=pictures, settings=settings, sigma_source=sigma_source)
    if gaze is None:
        if trial_table:
            raise FixjaxError("`trials` describes the trials of fixations, and there are none: give `fixations`")
        return dataset
    if trial_table:
        trials, note = trial_table.add_descriptors(gaze.trials, pictures)
        gaze = dataclasses.replace(gaze, trials=trials)
        inputs = (*dataset.inputs, *filter(None, [trial_table.file]))
        dataset = dataclasses.replace(dataset, notes=(*dataset.notes, note), inputs=inputs)
    from fixjax.data.tabulation import with_gaze

    return with_gaze(dataset, gaze, extent, first)
