"""Stage 4: decides whether the rows are samples or fixations, and converts their times to milliseconds."""

import dataclasses
import re
import unicodedata

import numpy as np
import pandas as pd

from fixjax.data.eyetracking.interpretation import Interpretation
from fixjax.data.eyetracking.options import FIXATION_DURATIONS, MILLISECONDS_PER_UNIT, ReadOptions, find_plausible_unit
from fixjax.data.eyetracking.rows import Rows
from fixjax.data.eyetracking.schema import TIME_ROLES, UNIT_SPELLINGS, Columns, RowType
from fixjax.data.eyetracking.sources import Batch
from fixjax.data.runs import argsort_groups, count_since_marked, mark_run_starts
from fixjax.data.tables.cells import to_keyword
from fixjax.errors import FixjaxError

SHUFFLED_FRACTION = 0.4
"""Of steps that go backwards: a counter that restarts has fewer, and random numbers have half."""

# Plausible median steps in ms: to tell the row type, and the wider ones to tell the unit once the type is known.
_SAMPLE_STEPS, _FIXATION_STEPS = (0.4, 99), (100, 3000)
_ANY_SAMPLE_STEPS, _ANY_FIXATION_STEPS = (0.4, 399), (100, 30_000)
_STEADY_DISTANCE, _NOISY_DISTANCE = 0.02, 0.1  # between consecutive rows, over the extent of all rows
_FEW_ROWS, _MANY_ROWS = 5, 30
_EXAMINED_ROWS = 100_000


@dataclasses.dataclass(frozen=True)
class _Evidence:
    """Some rows of gaze from each table, sorted by trial as far as that is known."""

    rows: Rows
    is_successor: np.ndarray
    """Whether each row is of the same trial as the previous one."""

    @classmethod
    def from_rows(cls, rows: Rows, table_count: int) -> _Evidence:
        indices = np.flatnonzero(rows.has_position & rows.is_fixation & ~rows.is_sentinel)
        rank = count_since_marked(mark_run_starts(rows.table_index[indices]))
        rows = rows[indices[rank < max(_EXAMINED_ROWS // table_count, 100)]]
        trial = rows.factorize_labels(rows.trial, rows.image, rows.eye)
        order = argsort_groups(trial)
        return cls(rows[order], ~mark_run_starts(trial[order]))

    def drop_repeats(self) -> _Evidence:
        """Keeps the first row of each run of one position or, if positions drift, of one fixation index."""
        ids = self.rows.fixation_id
        is_first = ~self.is_successor | (mark_run_starts(ids.codes) if ids else mark_run_starts(*self.rows.xy.T))
        return _Evidence(self.rows[is_first], self.is_successor[is_first])

    def get_steps(self, values: np.ndarray) -> np.ndarray:
        return np.diff(values, axis=0)[self.is_successor[1:]]

    def get_time_steps(self, role: str) -> pd.Series:
        """Returns the sizes of a clock's steps, indexed by table."""
        return pd.Series(abs(self.get_steps(getattr(self.rows, role))), self.rows.table_index[self.is_successor])

    def get_repeat_fraction(self, values: np.ndarray | None) -> float:
        """Returns the fraction of the rows that repeat their predecessor's value."""
        if values is None or not self.is_successor.any():
            return 0
        return (self.get_steps(values.reshape(len(values), -1)) == 0).all(axis=1).mean()

    def is_within(self, distance: float) -> bool:
        """Tests whether the median distance between consecutive rows is at most this fraction of their extent."""
        low, high = np.quantile(self.rows.xy, (0.05, 0.95), axis=0)
        return bool(np.median(np.hypot(*self.get_steps(self.rows.xy).T)) <= distance * np.hypot(*(high - low)))


def interpret_times(
    rows: Rows, columns: Columns, batch: Batch, options: ReadOptions, record: Interpretation
) -> tuple[Rows, RowType]:
    """Returns the rows with their times in milliseconds, and their type. A column that is no clock leaves `columns`."""
    evidence = _Evidence.from_rows(rows, len(batch.sources))
    if removed := {
        role: None for role in ("order", "time", "end") if _is_false_counter(role, evidence, columns, batch, options)
    }:
        rows, evidence = rows.replace(**removed), _Evidence(evidence.rows.replace(**removed), evidence.is_successor)
        for role in removed:
            del columns[role]
    declared = {role: _get_declared_unit(batch, columns[role], options) for role in TIME_ROLES if role in columns}
    units = {role: unit for role, (unit, _) in declared.items() if unit}
    row_type, basis = _infer_row_type(evidence, batch, units, options)
    record.add_inference("rows", row_type.value, basis, "rows")

    names = {role: batch.stack.header[columns[role]].strip() for role in declared}
    if row_type is RowType.SAMPLES:
        clocks = [role for role in ("time", "onset") if role in names][:1]
        units = {
            role: units.get(role)
            or _infer_unit(evidence.get_time_steps(role), _ANY_SAMPLE_STEPS, names[role], batch)
            or "ms"
            for role in clocks
        }
    else:
        units = _infer_fixation_units(evidence, row_type, units, names, batch)
    for role, unit in units.items():
        if unit != "ms":
            rows = rows.replace(**{role: getattr(rows, role) * MILLISECONDS_PER_UNIT[unit]})
    if units:
        distinct = set(units.values())
        value = distinct.pop() if len(distinct) == 1 else ", ".join(f"{role} in {unit}" for role, unit in units.items())
        record.add_inference(
            "time unit", value, "; ".join(dict.fromkeys(declared[role][1] for role in units)), "time_unit"
        )

    if row_type is RowType.SAMPLES:
        time = rows.onset if rows.time is None else rows.time
        return rows.replace(time=time, onset=None, duration=None, end=None, order=None), row_type
    begin = rows.time if rows.onset is None else rows.onset
    has_trial_durations = batch.schema.is_plain and evidence.get_repeat_fraction(evidence.rows.duration) == 1
    if (rows.duration is None or has_trial_durations) and rows.end is not None and begin is not None:
        rows = rows.replace(duration=rows.end - begin)
    return rows, row_type


def _is_false_counter(role: str, evidence: _Evidence, columns: Columns, batch: Batch, options: ReadOptions) -> bool:
    """Tests whether a plain table's column stays constant within trials, or is a `time` that holds durations."""
    if not batch.schema.is_plain or role not in columns or role in options.columns or not evidence.is_successor.any():
        return False
    steps = evidence.get_steps(getattr(evidence.rows, role))
    may_be_duration = to_keyword(batch.stack.header[columns[role]]).removesuffix("ms") in ("t", "time")
    return bool(not (abs(steps) > 0).any() or (may_be_duration and (steps < 0).mean() > SHUFFLED_FRACTION))


def _get_declared_unit(batch: Batch, column: int, options: ReadOptions) -> tuple[str | None, str]:
    """Returns a column's unit, if anything declares it, and the basis for its unit."""
    words = re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", batch.stack.header[column]).casefold())
    if len(words) > 1 and words[-1] in UNIT_SPELLINGS:
        return UNIT_SPELLINGS[words[-1]], "the column's name"
    if options.time_unit:
        return options.time_unit, "`time_unit`"
    if batch.schema.time_unit:
        return batch.schema.time_unit, "the layout"
    return None, "no other unit gives plausible times"


def _infer_row_type(
    evidence: _Evidence, batch: Batch, units: dict[str, str], options: ReadOptions
) -> tuple[RowType, str]:
    """Returns the row type and its basis. An option outranks the layout, the columns come next, and the values last."""
    rows, schema, declared = evidence.rows, batch.schema, batch.position.row_type
    if options.rows == "samples":
        return RowType.SAMPLES, "`rows`"
    if schema.is_final:
        return RowType.FIXATIONS, "the layout"
    if declared is RowType.SAMPLES and not schema.is_plain and not options.rows:
        return declared, "the layout"

    basis = "`rows`" if options.rows else "the columns" if schema.is_plain else "the layout"
    has_durations = rows.duration is not None or rows.end is not None
    declares_fixations = options.rows or declared is RowType.FIXATIONS or has_durations
    id_repeats = evidence.get_repeat_fraction(rows.fixation_id.codes if rows.fixation_id else None)
    position_repeats = evidence.get_repeat_fraction(rows.xy)
    successor_count = evidence.is_successor.sum()
    # In a plain table, an index may also repeat because the next viewer has begun.
    if min(id_repeats, position_repeats) > 1 / 3 or (id_repeats and not schema.is_plain):
        return RowType.REPEATED_FIXATIONS, basis
    lacks_ids = schema.fixation_id and not rows.fixation_id
    if declares_fixations and lacks_ids and position_repeats > 0.5 and successor_count >= 2 * _FEW_ROWS:
        return RowType.REPEATED_FIXATIONS, "most rows repeat the previous position"
    if options.rows or not schema.is_plain:
        return RowType.FIXATIONS, basis
    if declared is RowType.SAMPLES and not has_durations and (id_repeats or not rows.fixation_id):
        return RowType.SAMPLES, "the names of x and y"

    rows_per_trial = successor_count / max(len(rows) - successor_count, 1)
    if rows_per_trial < _FEW_ROWS:
        return RowType.FIXATIONS, basis if declares_fixations else "a trial has few rows"
    if id_repeats > 0.5 and evidence.is_within(_NOISY_DISTANCE):
        return RowType.SAMPLES, "the fixation index repeats, with different positions"
    is_steady = rows_per_trial >= _MANY_ROWS and evidence.is_within(_STEADY_DISTANCE)
    if not (declares_fixations or rows.fixation_id):
        return _infer_from_steps(evidence, is_steady, batch, units, options)
    if is_steady and evidence.get_repeat_fraction(rows.duration) > 0.9:
        return _resolve_ambiguity(batch, options, "the rows have a duration, but it does not vary and they barely move")
    if rows.duration is not None and np.isfinite(rows.duration).any() and evidence.is_within(_NOISY_DISTANCE):
        duration = np.nanmedian(rows.duration)
        unit = units.get("duration") or find_plausible_unit(duration, FIXATION_DURATIONS) or "ms"
        if duration * MILLISECONDS_PER_UNIT[unit] < FIXATION_DURATIONS[0] or (unit == "s" and not duration % 1):
            return _resolve_ambiguity(batch, options, f"the rows have a duration of only {duration:g}, and barely move")
    return RowType.FIXATIONS, basis


def _infer_from_steps(
    evidence: _Evidence, is_steady: bool, batch: Batch, units: dict[str, str], options: ReadOptions
) -> tuple[RowType, str]:
    """Decides a table that declares nothing, if its steps in time and in space agree."""
    clock = "onset" if evidence.rows.time is None else "time"
    steps = pd.Series() if getattr(evidence.rows, clock) is None else evidence.get_time_steps(clock)
    if not (steps > 0).any():
        return (RowType.SAMPLES, "the rows barely move") if is_steady else (RowType.FIXATIONS, "the rows are far apart")
    low, step, high = steps[steps > 0].quantile([0.25, 0.5, 0.75])
    is_regular = high - low < step / 4
    sample_unit, fixation_unit = (find_plausible_unit(step, bounds) for bounds in (_SAMPLE_STEPS, _FIXATION_STEPS))
    may_be_samples = sample_unit and units.get(clock, sample_unit) == sample_unit
    may_be_fixations = fixation_unit and units.get(clock, fixation_unit) == fixation_unit
    if may_be_samples:
        # A short recording may hold one fixation, whose noise is then its whole extent.
        is_short = is_regular and len(steps) < _MANY_ROWS and not may_be_fixations
        if is_short or (evidence.is_within(_NOISY_DISTANCE) and (is_regular or not may_be_fixations)):
            return RowType.SAMPLES, f"the rows are {step:g} {sample_unit} apart"
    if (may_be_fixations or not may_be_samples) and not (is_steady and is_regular):
        return RowType.FIXATIONS, "the rows are too far apart for samples"
    movement = "barely move" if is_steady else "move like fixations"
    return _resolve_ambiguity(batch, options, f"the rows are {step:g} units of time apart, and {movement}")


def _resolve_ambiguity(batch: Batch, options: ReadOptions, observation: str) -> tuple[RowType, str]:
    if options.gaze_samples:
        return RowType.SAMPLES, "`gaze_samples`"
    raise FixjaxError(
        f'{batch.stack.name} may hold samples or fixations ({observation}): add `rows="samples"` or `rows="fixations"`'
    )


def _infer_fixation_units(
    evidence: _Evidence, row_type: RowType, declared_units: dict[str, str], names: dict[str, str], batch: Batch
) -> dict[str, str]:
    """Returns the unit of each time role. `names` has their columns."""
    rows, units = evidence.rows, dict(declared_units)
    if "duration" in names and "duration" not in units:
        durations = pd.Series(rows.duration, rows.table_index)
        units["duration"] = _infer_unit(durations, FIXATION_DURATIONS, names["duration"], batch) or "ms"
    clocks = [role for role in ("time", "onset") if role in names]
    for clock in (clock for clock in clocks if clock not in units):
        if rows.end is not None and clock == clocks[-1]:
            durations = pd.Series(rows.end - getattr(rows, clock), rows.table_index)
            unit = units.get("end") or _infer_unit(durations, FIXATION_DURATIONS, names[clock], batch)
        elif row_type is RowType.FIXATIONS:
            unit = _infer_unit(evidence.get_time_steps(clock), _ANY_FIXATION_STEPS, names[clock], batch)
        else:
            unit = _infer_unit(evidence.drop_repeats().get_time_steps(clock), _ANY_FIXATION_STEPS, names[clock], batch)
            unit = unit or _infer_unit(evidence.get_time_steps(clock), _ANY_SAMPLE_STEPS, names[clock], batch)
        units[clock] = unit or units.get("duration", "ms")
    for role, index in (("start", 0), ("end", -1)):
        if role in names and clocks:
            units.setdefault(role, units[clocks[index]])
    return units


def _infer_unit(spans: pd.Series, bounds: tuple[float, float], column_name: str, batch: Batch) -> str | None:
    """Returns the unit that puts the median of `spans`, indexed by table, within `bounds`; or None without any."""
    spans = spans[spans > 0]
    if spans.empty:
        return None
    unit, is_duration = find_plausible_unit(spans.median(), bounds), bounds == FIXATION_DURATIONS
    if unit is None or (unit == "s" and is_duration and not (spans % 1).any()):  # no tracker counts whole seconds
        raise FixjaxError(
            f"{batch.stack.name}: the median {'duration' if is_duration else 'step'} by column {column_name!r} is "
            f'{spans.median():g}, which is plausible in no unit: add `time_unit="ms"`, or s or us; or correct the type '
            "of its rows with `rows`"
        )
    by_table = spans.groupby(level=0).agg(["median", "size"])
    for table_index, median in by_table["median"][by_table["size"] >= _FEW_ROWS].items():
        if (table_unit := find_plausible_unit(median, bounds)) not in (None, unit):
            raise FixjaxError(
                f"column {column_name!r} seems to be in {table_unit} in {batch.sources[table_index].table.name}, but "
                f"in {unit} in other files with its header: put the unit in each file's column name, or add `time_unit`"
            )
    return unit
