"""Stage 2: parses the columns that have a role into `Rows`, with one gaze position a row."""

import dataclasses
import functools
import itertools
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from fixjax.data.eyetracking.interpretation import Interpretation
from fixjax.data.eyetracking.options import ReadOptions
from fixjax.data.eyetracking.rows import Rows
from fixjax.data.eyetracking.schema import (
    EVENT_CANDIDATE,
    NUMBER_ROLES,
    RECT_ROLES,
    TIME_ROLES,
    Columns,
    Header,
    RowType,
)
from fixjax.data.eyetracking.sources import Batch
from fixjax.data.gaze import some_of
from fixjax.data.runs import mark_run_starts
from fixjax.data.tables.cells import REPEATED_HEADER, LabelParser, Labels, NumberParser, to_keyword, to_texts
from fixjax.data.tables.table import TABLE_STRIDE, TableStack
from fixjax.errors import FixjaxError

MIN_EYE_QUALITY = 0.75
"""The eye listed first is used unless it has less than this fraction of the other's gaze."""
_FIXATION_LABEL = re.compile(r"(e?fix|fixa|fixations?|visualintake)(l|r|left|right|eyelink)?|f")
_OTHER_EVENT_LABEL = re.compile(
    r"(e?sacc?|[ei]?sac|saccades?|e?blinks?|[ihl]{0,2}pso|purs|(smooth)?pursuits?)(l|r|left|right|eyelink)?"
    r"|unclassified|eyesnotfound(movement)?"
)
_FALSE_LABELS = ("false", "0", "00", "no", "invalid")
_EVENT_SEARCH_CHUNKS, _MAX_EVENT_LABELS = 8, 20


def parse_rows(batch: Batch, options: ReadOptions, record: Interpretation) -> tuple[Rows, Columns]:
    """Returns the rows of `batch`, and the columns that have a role."""
    other_candidates = _find_event_columns(batch, options)
    keys, labels, numbers = _parse_columns(batch.stack, batch.eye_columns, other_candidates)
    record.row_count = len(keys)
    eyes: list[Rows] = []
    used_columns: Columns = {}
    for columns in batch.eye_columns:
        rows = _make_rows(keys, columns, labels, numbers)
        roles = {role: column for role, column in columns.items() if not role.startswith(EVENT_CANDIDATE)}
        if rows.is_tracked is None:
            roles.pop("valid", None)
        candidates = [column for role, column in columns.items() if role.startswith(EVENT_CANDIDATE)]
        candidates = [column for column in candidates if _names_events(labels[column]) and not options.event_column]
        candidates = candidates[:1] or [
            column
            for column in other_candidates
            if options.event_column or _varies_in_trials(rows, labels[column].codes)
        ]
        if len(candidates) > 1:
            names = some_of(batch.stack.header[column] for column in candidates)
            raise FixjaxError(f"{batch.stack.name}: {names} each label fixations; choose one with `event_column`")
        if candidates:
            roles["event"] = candidates[0]
            rows = _apply_event_labels(rows, labels[candidates[0]], batch.stack.name, options.event_column)
        if eyes:
            roles = {
                f"{role}, eye {len(eyes) + 1}": roles[role] for role in roles if roles[role] != used_columns.get(role)
            }
        used_columns |= roles
        eyes.append(rows)
    rows = eyes[0]
    is_header = rows.xy[:, 0] == REPEATED_HEADER  # files that were joined end to end repeat it
    is_other_sensor = np.zeros(len(rows), bool)
    if batch.schema.has_other_sensors and batch.position.row_type is RowType.SAMPLES:
        is_other_sensor = np.all([np.isnan(eye.xy[:, 0]) for eye in eyes], axis=0)
    if len(eyes) > 1 and batch.position.row_type is RowType.SAMPLES:
        rows = _merge_eyes(eyes)
    if validities := [eye.is_tracked for eye in eyes if eye.is_tracked is not None]:
        rows = rows.replace(is_tracked=functools.reduce(np.fmax, validities))
    if is_header.any():
        rows = rows.replace(part=np.cumsum(is_header, dtype=np.int32))
    rows = record.filter_rows(rows, ~is_header, "that repeat the header")
    return record.filter_rows(rows, ~is_other_sensor[~is_header], "of other sensors"), used_columns


def _parse_columns(
    stack: TableStack, eye_columns: Sequence[Columns], other_label_columns: Collection[int]
) -> tuple[np.ndarray, dict[int, Labels], dict[int, np.ndarray]]:
    """Returns every row's key, and the labels and the numbers by column."""
    label_parsers = {column: LabelParser() for column in other_label_columns}
    number_parsers = {}
    for role, column in (entry for columns in eye_columns for entry in columns.items()):
        if role in NUMBER_ROLES:
            # A coordinate is below 10,000, so only one digit can precede its thousands separator.
            number_parsers[column] = NumberParser(stack.header[column], 3 if role in TIME_ROLES else 1)
        else:
            label_parsers[column] = LabelParser()
    parsers: list[tuple[int, LabelParser | NumberParser]] = [*label_parsers.items(), *number_parsers.items()]
    table_keys = []
    for table_index, table in enumerate(stack.tables):
        row_count = 0
        for chunk in table.iter_chunks():
            for column, parser in parsers:
                parser.add_cells(cells := chunk(column))
            row_count += len(cells)
        table_keys.append(table_index * TABLE_STRIDE + np.arange(row_count))
    keys = np.concatenate(table_keys)

    axes = sorted({columns[axis] for columns in eye_columns for axis in "xy"})
    separators = {"." for table in stack.tables if table.sheet}.union(
        *(number_parsers[x].decimal_separators for x in axes)
    )
    for column in () if separators else axes:
        for rows in number_parsers[column].ambiguous_rows.values():
            problem = "may hold decimals or thousands; save the table without thousands separators"
            raise make_cell_error(stack, keys[rows[0][0]], column, problem)
    numbers = {
        column: parser.get_numbers(separators | parser.decimal_separators or ".")
        for column, parser in number_parsers.items()
    }
    for column in numbers.keys() - axes:
        numbers[column][np.isinf(numbers[column])] = np.nan
    return keys, {column: parser.get_labels() for column, parser in label_parsers.items()}, numbers


def make_cell_error(stack: TableStack, key: int, column: int, problem: str) -> FixjaxError:
    cell = next(stack.iter_rows(np.array([key])))[column]
    return FixjaxError(f"{stack.locate_row(key)}: {cell.strip()[:40]!r} {problem}")


def _make_rows(
    keys: np.ndarray, columns: Columns, labels: Mapping[int, Labels], numbers: Mapping[int, np.ndarray]
) -> Rows:
    fields: dict[str, Any] = {"is_fixation": np.ones(len(keys), bool)}
    for name in columns.keys() & {field.name for field in dataclasses.fields(Rows)}:
        fields[name] = (numbers if name in NUMBER_ROLES else labels)[columns[name]]
    for name, roles in (("xy", ("x", "y")), ("rect", RECT_ROLES), ("file_size", ("file_width", "file_height"))):
        if roles[-1] in columns:
            arrays = [numbers[columns[role]] if role in columns else np.full(len(keys), np.nan) for role in roles]
            fields[name] = np.stack(arrays, axis=1)
    if "on_image" in columns:
        fields["is_on_image"] = ~labels[columns["on_image"]].get_mask(_is_false)
    if "fixation_flag" in columns:
        fields["is_fixation"] = ~labels[columns["fixation_flag"]].get_mask(_is_false)
        fields["has_event_label"] = np.zeros(len(keys), bool)
    rows = Rows(keys, **fields)
    return rows.replace(is_tracked=_parse_validity(rows, labels[columns["valid"]])) if "valid" in columns else rows


def _is_false(text: str) -> bool:
    return to_keyword(text) in _FALSE_LABELS


def _parse_validity(rows: Rows, validity: Labels) -> np.ndarray | None:
    words = set(map(to_keyword, validity.names)) - {"", "nan"}
    has_tobii_codes = words & {"2", "3", "4"} or words == {"0"}  # from 0, for certain, to 4
    is_lost = validity.get_mask((lambda text: text[:1] in "234") if has_tobii_codes else _is_false)
    if (rows.trial or rows.image) and is_lost.any() and not _varies_in_trials(rows, is_lost):
        return None  # it describes whole trials, as the validity of a cue does
    return np.where(validity.get_mask(to_keyword), ~is_lost, np.nan)


def _varies_in_trials(rows: Rows, values: np.ndarray) -> bool:
    return bool((mark_run_starts(values) & ~mark_run_starts(rows.factorize_labels(rows.trial, rows.image))).any())


def _is_fixation_label(text: str) -> bool:
    return bool(_FIXATION_LABEL.fullmatch(to_keyword(text)))


def _is_other_event_label(text: str) -> bool:
    return bool(_OTHER_EVENT_LABEL.fullmatch(to_keyword(text)))


def _names_events(labels: Labels) -> bool:
    """A column `type` with the values `indoor` and `fixation` does not."""
    words = set(map(to_keyword, labels.names)) - {""}
    has_only_fixations = bool(words - {"f"}) and all(map(_is_fixation_label, words))
    return has_only_fixations or any(map(_is_other_event_label, words)) or {"f", "s"} <= words <= {"f", "s", "b"}


def _find_event_columns(batch: Batch, options: ReadOptions) -> list[int]:
    """Returns `event_column`, or else a plain table's columns whose first rows name fixations and other events."""
    stack = batch.stack
    if options.event_column:
        name = options.event_column.partition("=")[0]
        if not (columns := Header(stack.header).find_columns(name)):
            raise FixjaxError(f"{stack.name} has no `event_column` {name!r}; it has {some_of(stack.header, 12)}")
        return columns[:1]
    if not batch.schema.is_plain or batch.schema.is_final or len(batch.eye_columns) > 1:
        return []
    used = {column for role, column in batch.eye_columns[0].items()}
    values: dict[int, set[str]] = {column: set() for column in range(len(stack.header)) if column not in used}
    chunks = itertools.chain.from_iterable(table.iter_chunks() for table in stack.tables)
    for chunk in itertools.islice(chunks, _EVENT_SEARCH_CHUNKS if values else 0):
        for column, texts in values.items():
            texts.update(to_texts(chunk(column)[:5000]))
    return [
        column
        for column, texts in values.items()
        if len(texts) < _MAX_EVENT_LABELS
        and any(map(_is_fixation_label, texts))
        and any(map(_is_other_event_label, texts))
    ]


def _apply_event_labels(rows: Rows, labels: Labels, table_name: str, event_column: str | None) -> Rows:
    name, _, value = (event_column or "").partition("=")
    is_fixation = labels.get_mask((lambda text: text.lower() == value.lower()) if value else _is_fixation_label)
    if is_fixation.any():
        return rows.replace(is_fixation=rows.is_fixation & is_fixation, has_event_label=labels.get_mask(bool))
    if value or not _names_events(labels):
        raise FixjaxError(
            f"{table_name}: none of the values {some_of(labels.names, 8)} in {name!r} names a fixation: give the one "
            f'that does with `event_column="{name}=VALUE"`'
        )
    return rows.replace(is_fixation=rows.is_fixation & ~labels.get_mask(_is_other_event_label))


def _merge_eyes(eyes: Sequence[Rows]) -> Rows:
    """Averages the eyes' raw samples. If the samples are labeled, each trial takes one eye instead."""
    rows, masks = eyes[0], [eye.is_usable for eye in eyes]
    if any(eye.has_event_label is not None for eye in eyes):
        trial = rows.factorize_labels(rows.trial, rows.image)
        in_fixation = [eye.is_usable & eye.is_fixation & (eye.has_event_label is not None) for eye in eyes]
        scores = np.array([np.bincount(trial, mask) for mask in in_fixation])
        best = (scores >= MIN_EYE_QUALITY * scores.max(axis=0)).argmax(axis=0)[trial]
        masks = [mask & (best == index) for index, mask in enumerate(masks)]
        has_label = [np.array(False) if eye.has_event_label is None else eye.has_event_label for eye in eyes]
        rows = rows.replace(
            is_fixation=np.choose(best, [eye.is_fixation for eye in eyes]), has_event_label=np.choose(best, has_label)
        )
        if any(eye.fixation_id for eye in eyes):
            ids = [eye.fixation_id.to_texts() if eye.fixation_id else np.array("") for eye in eyes]
            rows = rows.replace(fixation_id=Labels.from_texts(np.choose(best, ids)))
    counts = np.sum(masks, axis=0, dtype=np.int8)[:, None]
    totals = sum(np.where(mask[:, None], eye.xy, 0) for eye, mask in zip(eyes, masks, strict=True))
    missing = np.where(np.isinf(rows.xy), rows.xy, np.nan)
    return rows.replace(xy=np.divide(totals, counts, out=missing, where=counts > 0))
