"""Eye tracking in BIDS: a `_physio.tsv.gz` for each eye, its `_physioevents.tsv.gz`, and the run's `_events.tsv`."""

import re
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fixjax.data.display import CoordinateSystem
from fixjax.data.eyetracking.options import FIXATION_DURATIONS, MILLISECONDS_PER_UNIT, ReadOptions, find_plausible_unit
from fixjax.data.eyetracking.schema import PositionColumns, RowType, TableSchema
from fixjax.data.name_matching import ImageMatcher
from fixjax.data.pictures.finding import is_picture_file
from fixjax.data.tables.table import Table
from fixjax.data.tables.text import read_json
from fixjax.errors import FixjaxError

_PHYSIO_NAME = re.compile(r"(sub-([^_]+).*?)_recording-[^_]+_physio\.tsv\.gz")
_SCHEMA = TableSchema(
    "BIDS eye tracking",
    (PositionColumns("{eye} {}", CoordinateSystem.PICTURE, CoordinateSystem.SCREEN, RowType.SAMPLES),),
    eyes=("eye1", "eye2", "eye3"),
    message=("message",),
    event=("{eye} event",),
    fixation_id=("{eye} fixation",),
    time=("time",),
    time_unit="ms",
    viewer_prefix="Subject:",
    screen_prefix="Screen:",
)


def list_eye_files(path: Path) -> list[Path]:
    """Returns the eye-tracking files of the run to which `path` belongs, if it is a BIDS recording."""
    match = _PHYSIO_NAME.fullmatch(path.name)
    files = sorted(path.parent.glob(f"{match[1]}_recording-*_physio.tsv.gz")) if match else []
    return [file for file in files if _read_sidecar(file).get("PhysioType") == "eyetrack"]


def read_physio(path: Path, matcher: ImageMatcher, options: ReadOptions) -> tuple[Table, TableSchema] | None:
    match, eye_files = _PHYSIO_NAME.fullmatch(path.name), list_eye_files(path)
    if not match or path not in eye_files:
        return None
    events_file = path.with_name(f"{match[1]}_events.tsv")
    try:
        screen = _read_sidecar(events_file).get("StimulusPresentation", {})
        if (origin := screen.get("ScreenOrigin", ["top", "left"])) != ["top", "left"] and not options.display.place:
            raise FixjaxError(f"{path} has the ScreenOrigin {origin}: say where the images were with `place`")
        if not isinstance(resolution := screen.get("ScreenResolution", []), list):
            raise FixjaxError(f"{path} has the ScreenResolution {resolution!r}, where BIDS requires [width, height]")
        sides = [(side + 1) // 2 * 2 for side in resolution]  # some give the last pixel
        eyes, messages = zip(*map(_read_eye, eye_files), strict=True)
        samples = pd.concat([eye.add_prefix(f"{name} ") for name, eye in zip(_SCHEMA.eyes, eyes, strict=False)], axis=1)
        stimuli = _read_stimuli(events_file) if events_file.is_file() else pd.DataFrame()
    except (LookupError, ValueError, TypeError, AttributeError, EOFError, zlib.error) as error:
        raise FixjaxError(f"{path} or a file beside it does not follow BIDS: {error!r}") from error
    frame = pd.concat([stimuli if len(stimuli) else messages[0], samples])
    frame = frame.sort_index(kind="stable").rename_axis("time").reset_index()
    preamble = [[f"Subject: {match[2]}"], [f"Screen: {[round(side) for side in sides]}"]]
    companions = [file for file in (*eye_files, *map(_get_physioevents_path, eye_files), events_file) if file.is_file()]
    return Table.from_frame(path, frame, preamble, companions), _SCHEMA


def _read_sidecar(path: Path) -> dict[str, Any]:
    """Merges the JSON files that apply to `path` by the inheritance principle: the nearest wins."""
    *entities, suffix = path.name.partition(".")[0].split("_")
    metadata: dict[str, Any] = {}
    for directory in reversed(path.absolute().parents[: 4 if "_ses-" in path.name else 3]):
        for file in sorted(directory.glob(f"*{suffix}.json"), key=lambda file: len(file.name)):
            *file_entities, file_suffix = file.stem.split("_")
            if file_suffix == suffix and set(file_entities) <= set(entities):
                metadata |= read_json(file, opening="{") or {}
    return metadata


def _get_physioevents_path(path: Path) -> Path:
    return path.with_name(path.name.replace("_physio.", "_physioevents."))


def _read_columns(path: Path, metadata: dict[str, Any]) -> pd.DataFrame:
    return pd.read_csv(path, sep="\t", names=metadata["Columns"], na_values=["n/a", "."], index_col=False)


def _get_scale(metadata: dict[str, Any], column: str, median: float, bounds: tuple[float, float]) -> float:
    """Returns the milliseconds in a column's `Units`, or else in the unit that puts `median` within `bounds`."""
    return MILLISECONDS_PER_UNIT[metadata.get(column, {}).get("Units") or find_plausible_unit(median, bounds) or column]


def _read_eye(path: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Returns one eye's samples and messages, indexed by milliseconds on the clock of `_events.tsv`."""
    metadata = _read_sidecar(path)
    system = metadata.get("SampleCoordinateSystem", "gaze-on-screen")
    unit = metadata.get("x_coordinate", {}).get("Units", "pixel")
    if system != "gaze-on-screen" or not unit.startswith(("pixel", "px")):
        raise FixjaxError(f"{path} holds {system} in {unit}, and only gaze-on-screen in pixels can be read")
    table = _read_columns(path, metadata).drop_duplicates("timestamp")
    timestamps, interval = table["timestamp"].to_numpy(float), 1000 / metadata["SamplingFrequency"]
    scale = _get_scale(metadata, "timestamp", np.median(np.diff(timestamps)), (interval / 2, interval * 2))
    start_time = metadata.get("StartTime", 0)
    # Some converters write the first timestamp itself as `StartTime`.
    shift = 0 if abs(start_time - timestamps[0]) * scale <= interval else 1000 * start_time - timestamps[0] * scale
    times = (timestamps * scale + shift).round(3)
    samples = table[["x_coordinate", "y_coordinate"]].set_axis(["x", "y"], axis=1).set_axis(times)
    if not (events_file := _get_physioevents_path(path)).is_file():
        return samples, pd.DataFrame({"message": []})
    metadata = _read_sidecar(events_file)
    events = _read_columns(events_file, metadata).sort_values("onset")
    if metadata.get("OnsetSource") == "n/a":  # onsets are row indices
        events.index = times[0] + events["onset"] * interval
    else:
        events.index = (events["onset"] * scale + shift).round(3)
    fixations = events[events.get("trial_type", pd.Series("", events.index)) == "fixation"]
    if len(fixations):
        durations = fixations["duration"] * _get_scale(
            metadata, "duration", fixations["duration"].median(), FIXATION_DURATIONS
        )
        index = np.searchsorted(fixations.index, times, "right") - 1
        is_inside = (index >= 0) & (times < (fixations.index + durations).round(3).to_numpy()[index])
        samples = samples.assign(
            event=np.where(is_inside, "fixation", "unclassified"), fixation=np.where(is_inside, index, -1)
        )
    return samples, events.reindex(columns=["message"]).dropna()


def _read_stimuli(path: Path) -> pd.DataFrame:
    """Returns the onset and the offset of each image in `stim_file` as messages, indexed by milliseconds."""
    events = pd.read_csv(path, sep="\t", na_values="n/a").reindex(columns=["onset", "duration", "stim_file"])
    events = events.dropna(subset="stim_file").astype({"stim_file": str})
    events = events.loc[[is_picture_file(name) for name in events["stim_file"]]]
    onsets = ("onset " + events["stim_file"]).set_axis(1000 * events["onset"])
    has_end = events["duration"] > 0
    offsets = ("offset " + events["stim_file"]).set_axis(1000 * (events["onset"] + events["duration"]))[
        has_end.to_numpy()
    ]
    messages = pd.concat([offsets, onsets])
    return ("stimulus " + messages).set_axis(np.round(messages.index, 3)).to_frame("message")
