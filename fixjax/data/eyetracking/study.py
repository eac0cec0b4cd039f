"""Reads all of a study's tables, and resolves and checks what shows only when they are seen together."""

import collections
import dataclasses
import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import numpy as np
import pandas as pd

from fixjax.data.dataset import Dataset, Picture
from fixjax.data.display import Display
from fixjax.data.eyetracking.coordinate_check import Hypothesis, Points, validate_coordinates
from fixjax.data.eyetracking.name_pattern import suggest_pattern
from fixjax.data.eyetracking.options import ReadOptions
from fixjax.data.eyetracking.pipeline import BatchResult, get_texts, read_batch
from fixjax.data.eyetracking.schema import RowType
from fixjax.data.eyetracking.sources import Inventory, list_files, list_frame
from fixjax.data.eyetracking.trials import ImageOrigin
from fixjax.data.gaze import NO_PICTURE, Gaze, both, extents, is_inside, some_of
from fixjax.data.name_matching import ImageMatcher
from fixjax.data.pictures.finding import is_picture_file
from fixjax.data.runs import count_previous_occurrences, factorize_keys
from fixjax.data.trial_table import TrialTable
from fixjax.errors import FixjaxError


class Recordings(NamedTuple):
    dataset: Dataset
    """With notes on what was read."""
    gaze: Gaze
    display: Display
    stated_zoom: np.ndarray
    """For each image, the screen pixels per image pixel that the tables state, or NaN."""


def read_recordings(
    source: Path | pd.DataFrame,
    dataset: Dataset,
    options: ReadOptions,
    trial_table: TrialTable | None,
    skip: Path | None,
) -> Recordings:
    """Reads the fixations in `source` on the images of `dataset`. `skip` is an output directory."""
    matcher = ImageMatcher(dataset.all_pictures)
    has_one_image = len(dataset.all_pictures) == 1 and not dataset.unreadable
    title = str(source) if isinstance(source, Path) else "the data frame"
    inventory = list_files(source, matcher, options, skip) if isinstance(source, Path) else list_frame(source, options)
    results = [
        read_batch(batch, matcher, options, trial_table, has_one_image=has_one_image) for batch in inventory.batches
    ]
    _validate_consistency(results)
    gaze, trials = Gaze.joined([result.gaze for result in results]), _tabulate_trials(results)
    if trials.empty:
        raise FixjaxError(f"{title} has column names but no fixations")
    stems = [] if options.name_pattern else [file.stem for file in inventory.files]
    trials["image"] = _resolve_images(title, trials, results, matcher, stems, has_one_image)
    recorded_xy = np.concatenate([result.fixations.xy for result in results])
    reasons = _find_redundant_tables(trials, gaze.trial, recorded_xy)
    is_kept = ~trials["table"].isin(reasons).to_numpy()
    if options.first and _has_pooled_viewers(trials[is_kept], results):
        hint = (
            'name their column with `columns={"viewer": NAME}`' if results[0].batch.schema.is_plain else "leave it out"
        )
        raise FixjaxError(f"`first` counts each viewer's fixations, but {title} names no viewers: {hint}")

    varying_columns = set().union(*(result.varying_columns for result in results))
    gaze = dataclasses.replace(
        gaze,
        trials=dataclasses.replace(
            gaze.trials,
            picture=np.where(is_kept, trials["image"], NO_PICTURE),
            viewer=_disambiguate_viewers(trials, is_kept),
            viewer_id=_get_viewer_ids(trials, is_kept),
            descriptors={name: texts for name, texts in gaze.trials.descriptors.items() if name not in varying_columns},
        ),
    )
    stated_zoom = _validate_positions(title, results, gaze, options)
    is_used = is_kept[gaze.trial]
    redundant = collections.Counter(trials["table"].map(reasons).to_numpy()[gaze.trial[~is_used]])
    arrays = {name: getattr(gaze, name)[is_used] for name in ("trial", "xy", "onset", "duration")}
    gaze = dataclasses.replace(gaze, **arrays, dropped=redundant + gaze.dropped)
    dataset = dataclasses.replace(
        dataset,
        notes=tuple(_make_notes(results, trials[is_kept], gaze, inventory, matcher, options)),
        private_notes=tuple(_make_private_notes(trials[is_kept], inventory)),
        inputs=tuple(inventory.files),
        interpretations=tuple(result.record for result in results),
        displayed_rects=_collect_rects(results, gaze.trials.picture, dataset.all_pictures),
        skipped_files=inventory.skipped_files,
    )
    displays = {result.placement.display for result in results}
    return Recordings(dataset, gaze, displays.pop() if len(displays) == 1 else options.display, stated_zoom)


def _tabulate_trials(results: Sequence[BatchResult]) -> pd.DataFrame:
    """Returns a row for each trial of all batches, with what the merge needs to know of it and of its table."""
    frames, table_count = [], 0
    for result in results:
        rows, trials = result.first_rows, result.gaze.trials
        names = np.array([source.table.name for source in result.batch.sources], object)
        frames.append(pd.DataFrame({
            "table": table_count + rows.table_index,
            "table_name": names[rows.table_index],
            "image": trials.picture,
            "origin": result.image_origins[rows.table_index],
            "stimulus": get_texts(rows.image, len(rows)),
            "viewer": trials.viewer,
            "viewer_id": trials.viewer_id,
            "recording": get_texts(rows.recording, len(rows)),
            "is_declared": result.declares_viewers[rows.table_index],
            "is_from_samples": result.row_type is RowType.SAMPLES,
        }))  # fmt: skip
        table_count += len(names)
    return pd.concat(frames, ignore_index=True)


def _validate_consistency(results: Sequence[BatchResult]) -> None:
    """Rejects batches with the same columns that were read in different units."""
    seen: dict[object, BatchResult] = {}
    for result in results:
        record = result.record
        earlier = seen.setdefault((record.layout, result.row_type, tuple(record.columns.items())), result)
        units = [entry.record.inferences.get("time unit") for entry in (earlier, result)]
        if units[0] and units[1] and units[0].value != units[1].value and len(earlier.gaze.xy) and len(result.gaze.xy):
            raise FixjaxError(
                f"the times seem to be in {units[0].value} in {earlier.batch.stack.name}, but in {units[1].value} in "
                f"{result.batch.stack.name}: state the unit in each file's column names, or add `time_unit`"
            )


def _resolve_images(
    title: str,
    trials: pd.DataFrame,
    results: Sequence[BatchResult],
    matcher: ImageMatcher,
    stems: Sequence[str],
    has_one_image: bool,
) -> pd.Series:
    """Returns each trial's image, without those that prove, beside the other tables, to be of another stimulus."""
    stimuli = sorted(set(trials["stimulus"].unique()) - {""})
    if len(results) == 1 and (trials["origin"] == ImageOrigin.TABLE).all():
        return trials["image"]
    if (trials["origin"] >= ImageOrigin.PATH).any():
        others = np.array(stimuli, object)[matcher.find_images(stimuli) == NO_PICTURE]
        is_named = (trials["origin"] == ImageOrigin.TABLE) & ~trials["stimulus"].isin(others)
        return trials["image"].where(is_named | (trials["origin"] == ImageOrigin.PATH), NO_PICTURE)
    problem = f"{title} names none of the images, such as {matcher.pictures[0].name!r}"
    if pattern := suggest_pattern(stems, matcher, has_one_image=has_one_image):
        raise FixjaxError(f'{problem}, except within its files\' names: if those do, add `name_pattern="{pattern}"`')
    if len(stimuli) <= 1 and (trials["origin"] == ImageOrigin.ONLY_IMAGE).all():
        return trials["image"]
    if numeric_columns := next(filter(None, (result.numeric_columns for result in results)), None):
        raise FixjaxError(
            f"{title}: only numbers match the images' names, in {some_of(numeric_columns)}; if such a column does name "
            'the image, say so with `columns={"image": NAME}`; or give each trial\'s image in `trials`'
        )
    if stimuli:
        raise FixjaxError(f"{problem}; it names {some_of(stimuli)}: check `images`")
    missing = "".join(f" ({note})" for note in _collect_reader_notes(results))
    raise FixjaxError(
        f"{problem}; no column, message or directory has their names{missing}: check `images`, or give each trial's "
        "image in `trials`"
    )


def _collect_reader_notes(results: Sequence[BatchResult]) -> set[str]:
    return {note for result in results for source in result.batch.sources for note in source.table.notes}


def _find_redundant_tables(trials: pd.DataFrame, trial_index: np.ndarray, xy: np.ndarray) -> dict[int, str]:
    """Returns why tables add nothing: they repeat another, or hold the samples of fixations that lie beside them."""
    is_from_samples = trials["is_from_samples"].to_numpy()
    detected_count = is_from_samples[trial_index].sum()
    reasons: dict[int, str] = {}
    if not is_from_samples.all() and len(xy) - detected_count >= detected_count / 2:
        reasons = dict.fromkeys(
            trials["table"][is_from_samples], "found in samples that lie beside tables of fixations"
        )
    viewers, images, digests = trials["viewer"].to_numpy(), trials["image"].to_numpy(), set()
    tables = trials.groupby("table").indices
    for table, indices in tables.items() if len(tables) > 1 else ():
        rows = slice(*np.searchsorted(trial_index, [indices[0], indices[-1] + 1]))
        digest = hashlib.sha256("\n".join(viewers[indices]).encode(errors="replace"))
        for values in (images[indices], trial_index[rows] - indices[0], xy[rows]):
            digest.update(values.tobytes())
        if digest.digest() in digests and (images[indices] != NO_PICTURE).any():
            reasons.setdefault(table, "in a copy of another table")
        digests.add(digest.digest())
    return reasons


def _has_pooled_viewers(trials: pd.DataFrame, results: Sequence[BatchResult]) -> bool:
    """Tests whether neither a column nor a second table tells any image's viewers apart."""
    if trials["is_declared"].any() or not all(
        entry.batch.schema.is_plain or entry.batch.schema.is_final for entry in results
    ):
        return False
    viewings = trials.loc[trials["image"] != NO_PICTURE, ["image", "table", "viewer"]].drop_duplicates()
    return not viewings["image"].duplicated().any()


def _disambiguate_viewers(trials: pd.DataFrame, is_kept: np.ndarray) -> np.ndarray:
    """Appends the recording's name to a viewer's wherever two recordings with that name show one image."""
    viewer, image, recording = (trials[name].to_numpy() for name in ("viewer", "image", "recording"))
    viewing = factorize_keys(viewer, np.where(is_kept, image, NO_PICTURE))
    is_first = count_previous_occurrences(factorize_keys(viewing, recording)) == 0
    distinct = np.flatnonzero(is_first & (image != NO_PICTURE) & is_kept)
    is_ambiguous = trials["viewer"].isin(viewer[distinct[count_previous_occurrences(viewing[distinct]) > 0]])
    return np.where(is_ambiguous, viewer + " (" + recording + ")", viewer)


def _get_viewer_ids(trials: pd.DataFrame, is_kept: np.ndarray) -> np.ndarray:
    """Returns the identifiers, without file names if none recurs on a second image: such names label trials."""
    by_file = trials[is_kept & ~trials["is_declared"] & (trials["image"] != NO_PICTURE)]
    labels_trials = by_file["image"].nunique() > 1 and by_file.groupby("viewer_id")["image"].nunique().max() == 1
    return np.where(trials["is_declared"] | (not labels_trials), trials["viewer_id"].to_numpy(), "")


def _validate_positions(title: str, results: Sequence[BatchResult], gaze: Gaze, options: ReadOptions) -> np.ndarray:
    """Checks the coordinate systems that were assumed. Returns the zoom that the tables state for each image."""
    image, sizes = gaze.trials.picture[gaze.trial], results[0].placement.sizes
    is_usable = (image != NO_PICTURE) & both(np.isfinite(gaze.xy))
    if not is_usable.any():
        raise FixjaxError(f"{title} has no fixation with coordinates on any of the images")
    xy = np.concatenate([result.placement.get_positions(result.fixations) for result in results])
    zoom = np.concatenate([result.placement.get_stated_zoom(result.fixations) for result in results])
    cases = [
        (Hypothesis(entry.placement.system, entry.placement.display), entry.batch.schema.is_plain) for entry in results
    ]
    distinct = list(dict.fromkeys(cases))
    case_index = np.repeat(list(map(distinct.index, cases)), [len(result.fixations) for result in results])
    for index, (hypothesis, is_plain) in enumerate([] if options.coordinates else distinct):
        if (mask := is_usable & np.isnan(zoom) & (case_index == index)).any():
            validate_coordinates(
                title, Points(xy[mask], image[mask], sizes[image[mask]]), hypothesis, is_plain=is_plain
            )
    if not is_inside(gaze.xy[is_usable], sizes[image[is_usable]]).any():
        raise FixjaxError(f"{title}: all {is_usable.sum():,} fixations fall outside their image")
    is_stated = is_usable & ~np.isnan(zoom)
    return pd.Series(zoom[is_stated]).groupby(image[is_stated]).median().reindex(range(len(sizes))).to_numpy()


def _collect_rects(
    results: Sequence[BatchResult], images: np.ndarray, pictures: Sequence[Picture]
) -> dict[str, np.ndarray]:
    rects = pd.DataFrame(np.concatenate([result.placement.get_rects(result.first_rows) for result in results]))
    rects = rects.assign(image=images)[(images != NO_PICTURE) & rects[2].notna()].drop_duplicates()
    values = rects.drop(columns="image").to_numpy()
    return {pictures[image].name: values[rows] for image, rows in rects.groupby("image").indices.items()}


def _make_notes(
    results: Sequence[BatchResult],
    trials: pd.DataFrame,
    gaze: Gaze,
    inventory: Inventory,
    matcher: ImageMatcher,
    options: ReadOptions,
) -> Iterator[str]:
    """Yields a summary of the records. It names no file: reports are shared, and files may be named for viewers."""
    table_counts = collections.Counter[tuple[str, str]]()
    for record in (result.record for result in results):
        summary = "; ".join(f"{subject}: {inference.value}" for subject, inference in record.inferences.items())
        table_counts[record.layout, summary] += record.table_count
    for (layout, summary), count in table_counts.items():
        yield f"Read as: {layout}{f' ({count:,} tables)' if count > 1 else ''}. {summary[0].upper()}{summary[1:]}."
    yield from (f"{note[0].upper()}{note[1:]}." for note in sorted(_collect_reader_notes(results)))
    if skipped_rows := sum((result.record.skipped_rows for result in results), collections.Counter[str]()):
        yield f"Other rows left out: {'; '.join(f'{count:,} {reason}' for reason, count in skipped_rows.items())}."
    if inventory.skipped_files:
        yield f"Files without fixations to add: {len(inventory.skipped_files):,}."
    if absent_viewers := _list_absent(trials, "viewer"):
        yield f"Viewers who saw none of the images: {len(absent_viewers):,}."
    if options.display.screen and not any(
        entry.placement.system.is_on_screen and not entry.placement.get_stated_mask(entry.fixations).all()
        for entry in results
    ):
        yield "`screen` is not used, except for the default `sigma`: the fixations are already placed on their images."
    if stimuli := [label for label in _list_absent(trials, "stimulus") if not _may_name_person(label)]:
        yield f"Stimuli that are not among the images: {some_of(stimuli)}."
    image = gaze.trials.picture[gaze.trial]
    is_placed = (image != NO_PICTURE) & both(np.isfinite(gaze.xy))
    inside_counts = np.bincount(
        image[is_placed], is_inside(gaze.xy[is_placed], extents(matcher.pictures)[image[is_placed]])
    )
    if missed := [
        matcher.pictures[index].name
        for index in np.flatnonzero(inside_counts < np.bincount(image[is_placed]) / 2).tolist()
    ]:
        yield f"Most fixations miss {some_of(missed)}: check the size and position at which they were displayed."


def _make_private_notes(trials: pd.DataFrame, inventory: Inventory) -> Iterator[str]:
    if inventory.skipped_files:
        yield f"Passed over: {some_of(inventory.skipped_files, 10)}."
    if tables := _list_absent(trials, "table_name"):
        yield f"On none of the images: {some_of(('/'.join(Path(name).parts[-2:]) for name in tables), 10)}."
    if stimuli := list(filter(_may_name_person, _list_absent(trials, "stimulus"))):
        yield f"Other stimuli that are not among the images: {some_of(stimuli)}."


def _list_absent(trials: pd.DataFrame, column: str) -> list[str]:
    """Returns the values of `column` that no trial on an image has."""
    is_on_image = trials["image"] != NO_PICTURE
    others = set(trials[column][~is_on_image]) - {""}
    return sorted(others - set(trials[column][is_on_image])) if others else []


def _may_name_person(label: str) -> bool:
    """Tests for an absolute path, or a file that is no image, such as a recording's video."""
    path = PureWindowsPath(label)
    return bool(path.anchor) or (path.suffix[1:2].isalpha() and not is_picture_file(label))
