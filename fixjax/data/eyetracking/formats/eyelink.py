"""EyeLink's `.asc`, as edf2asc writes it, with the messages that SR Research defines for Data Viewer."""

import collections
import dataclasses
import itertools
import math
import re
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import pandas as pd

from fixjax.data.display import CoordinateSystem
from fixjax.data.eyetracking.messages import extract_stimulus
from fixjax.data.eyetracking.options import ReadOptions
from fixjax.data.eyetracking.schema import RECT_ROLES, PositionColumns, RowType, TableSchema
from fixjax.data.gaze import NO_PICTURE
from fixjax.data.name_matching import ImageMatcher
from fixjax.data.tables.table import Table
from fixjax.data.tables.text import make_text_opener
from fixjax.errors import FixjaxError

_ROLES: dict[str, Any] = {
    role: (role,) for role in ("trial", "time", "duration", "eye", "message", *RECT_ROLES, "start", "lost")
}
_SAMPLE_COLUMNS = ("L x", "L y", "R x", "R y")
_EVENT_SCHEMA = TableSchema(
    "EyeLink .asc", (PositionColumns("{}", CoordinateSystem.SCREEN),), time_unit="ms", screen_prefix="Screen:", **_ROLES
)
_SAMPLE_SCHEMA = dataclasses.replace(
    _EVENT_SCHEMA,
    positions=(PositionColumns("{eye} {}", CoordinateSystem.SCREEN, row_type=RowType.SAMPLES),),
    eyes=("L", "R"),
)

_ASC_LINE = re.compile(r'\W*(converted from .*edf|(msg|start)[\s,;"]+\d+[\s,;"]|efix [lr]\W+\d)', re.IGNORECASE)
_TRIAL_MARKER = re.compile(r"(?:trialid|start_trial\b)\s*(.*)", re.IGNORECASE)
_STIMULUS_KIND = "message"
_MISSING_VALUE = re.compile(r"\.(?<![\d.]\.)(?![\d.])")
_OFFSET = re.compile(r"(-?\d+)\s+(?=\S)")
_SCREEN = re.compile(r"(gaze|display)_coords[\s=]+(\S+)\s+(\S+)\s+(\S+)\s+(\S+)", re.IGNORECASE)
_VARIABLE = re.compile(r"(?:!v\s+trial_var|var)\s+(\S+)\s*(.*)", re.IGNORECASE)
_VARIABLE_LIST = re.compile(r"(?:!v\s+)?trial_var_(labels|data)\s+(.*)", re.IGNORECASE)
_IMAGE = re.compile(r"!v\s+imgload\s+(center|top_left|fill)\s+(.*?\.\w+)((?:\s+-?[\d.]+)*)", re.IGNORECASE)
_DRAW_LIST = re.compile(r"!v\s+draw_list\s+(.*)", re.IGNORECASE)
_DRAW_COMMAND = re.compile(r"\s*(-?\d+\s+)?((?:imgload|clear)\b.*)", re.IGNORECASE)


class _Annotation(NamedTuple):
    """A variable's value or a message, which may have been written before its trial began."""

    line: int
    kind: str
    """The variable's name, `_STIMULUS_KIND` for a message that names an image file, or empty."""
    fields: dict[str, Any]


@dataclasses.dataclass
class _Trial:
    """The lines from one `TRIALID` or `start_trial` to the next; or, in a file without them, from one `START`."""

    label: str = ""
    start: float = math.nan
    last_gaze_line: int = 0
    fixations: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    samples: list[tuple[float, ...]] = dataclasses.field(default_factory=list)
    annotations: list[_Annotation] = dataclasses.field(default_factory=list)
    sample_counts: dict[str, int] = dataclasses.field(default_factory=lambda: collections.defaultdict(int))
    """By the eyes that were recorded: `L`, `R` or `LR`."""
    lost_counts: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    """By eye."""


def read_asc(path: Path, matcher: ImageMatcher, options: ReadOptions) -> tuple[Table, TableSchema] | None:
    """Reads the `EFIX` events; or the samples, if there are no events or `options.rows` asks for them."""
    open_file = make_text_opener(path)
    with open_file() as file:
        head = list(itertools.islice(file, 20))
    # Other trackers' logs have messages too, but below a header.
    is_asc = path.suffix.lower() == ".asc" and any(map(_ASC_LINE.match, head))
    if not (is_asc or (head and "converted from" in head[0].lower() and _ASC_LINE.match(head[0]))):
        return None
    for schema in (_SAMPLE_SCHEMA,) if options.rows == "samples" else (_EVENT_SCHEMA, _SAMPLE_SCHEMA):
        parser = _Parser(path, matcher, reads_samples=schema is _SAMPLE_SCHEMA)
        with open_file() as file:
            parser.parse_lines(file)
        if any(trial.last_gaze_line for trial in parser.trials):
            return parser.make_table(), schema
    raise FixjaxError(f"{path} has no EFIX lines and no samples: convert the recording again with either")


class _Parser:
    def __init__(self, path: Path, matcher: ImageMatcher, *, reads_samples: bool) -> None:
        self.trials = [_Trial()]
        """The first holds the lines before any trial."""
        self._path, self._matcher, self._reads_samples = path, matcher, reads_samples
        self._origin, self._directions, self._screen = (0.0, 0.0), (1.0, 1.0), (math.nan, math.nan)
        self._eyes, self._is_recording = "", False
        self._has_markers, self._has_trial_ids = False, False
        self._variable_names: list[str] = []
        self._draw_lists: dict[str, Path | None] = {}

    def parse_lines(self, lines: Iterable[str]) -> None:
        for number, line in enumerate(lines, 1):
            try:
                if not line[:1].isdigit():
                    keyword, *words = _split_line(line) or [""]
                    self._add_event(number, keyword.upper(), words)
                elif self._reads_samples:
                    self._add_sample(number, _split_line(line))
                else:
                    self._count_sample(line)
            except ValueError, IndexError:
                raise FixjaxError(
                    f"{self._path}, line {number} is cut short or damaged: {line.strip()[:60]!r}"
                ) from None

    def make_table(self) -> Table:
        self._move_leading_annotations()
        rows, trial_rows = [], []
        for index, trial in enumerate(self.trials):
            variables = {kind: fields["value"] for _, kind, fields in trial.annotations if "value" in fields}
            label = trial.label or (str(index - 1) if index else "")
            trial_rows.append(variables | {"trial": label, "start": trial.start})
            rows += [
                fields | {"index": index, "line": line} for line, _, fields in trial.annotations if "time" in fields
            ]
            for fixation in trial.fixations:
                count = trial.sample_counts[fixation["eye"]] + trial.sample_counts["LR"]
                rows.append(
                    fixation
                    | {"index": index, "lost": trial.lost_counts[fixation["eye"]] / count if count else math.nan}
                )
        gaze_columns = [] if self._reads_samples else ["duration", "x", "y", "eye", "lost"]
        parts = [pd.DataFrame(rows, columns=["index", "line", "time", "message", *RECT_ROLES, *gaze_columns])]
        for index, trial in enumerate(self.trials if self._reads_samples else ()):
            parts.append(
                pd.DataFrame(trial.samples, columns=["line", "time", *_SAMPLE_COLUMNS], dtype=float).assign(index=index)
            )
        frame = pd.concat(parts).astype({"line": int}).sort_values(["index", "time", "line"], kind="stable")
        frame = frame.join(pd.DataFrame(trial_rows), "index").drop(columns="index").set_index("line")
        preamble = [[f"Screen: {self._screen[0]:.0f} {self._screen[1]:.0f}"]]
        table = Table.from_frame(self._path, frame, preamble, list(filter(None, self._draw_lists.values())))
        notes = ["the .vcl files that DRAW_LIST names are missing"] if None in self._draw_lists.values() else []
        return dataclasses.replace(table, notes=notes)

    def _move_leading_annotations(self) -> None:
        """Moves to the next trial the kinds of annotation that precede the first trial, and do not follow the last."""

        def get_trailing(trial: _Trial) -> list[_Annotation]:
            return [entry for entry in trial.annotations if entry.line > trial.last_gaze_line]

        with_gaze = [trial for trial in self.trials[1:] if trial.last_gaze_line]
        if not with_gaze:
            return
        kinds = {entry.kind for entry in get_trailing(self.trials[0])} - {
            entry.kind for entry in get_trailing(with_gaze[-1])
        }
        carried: list[_Annotation] = []
        for trial in self.trials:
            can_lead = trial.last_gaze_line or trial is self.trials[0] or not self._has_markers
            leading = [entry for entry in get_trailing(trial) if entry.kind and entry.kind in kinds and can_lead]
            trial.annotations = carried + [entry for entry in trial.annotations if entry not in leading]
            # A variable keeps its value until the next, as one that describes the whole session does.
            carried = list({entry.kind: entry for entry in (*carried, *leading) if "value" in entry.fields}.values())
            carried += [entry for entry in leading if "value" not in entry.fields]

    def _count_sample(self, text: str) -> None:
        trial = self.trials[-1]
        trial.sample_counts[self._eyes] += 1
        if _MISSING_VALUE.search(text):  # few lines need splitting
            for eye, x in zip(self._eyes, _split_line(text)[1::3], strict=False):
                trial.lost_counts[eye] += x == "."

    def _add_sample(self, line: int, cells: list[str]) -> None:
        trial = self.trials[-1]
        if self._eyes:
            xy = {"L": (math.nan, math.nan), "R": (math.nan, math.nan)}
            for eye, column in zip(self._eyes, (1, 4), strict=False):
                xy[eye] = self._parse_position(cells[column], cells[column + 1])
            trial.samples.append((line, _parse_number(cells[0]), *xy["L"], *xy["R"]))
            trial.last_gaze_line = line

    def _parse_position(self, x: str, y: str) -> tuple[float, float]:
        (left, top), (direction_x, direction_y) = self._origin, self._directions
        return (_parse_number(x) - left) * direction_x, (_parse_number(y) - top) * direction_y

    def _add_event(self, line: int, keyword: str, words: list[str]) -> None:
        if keyword == "MSG" and len(words) > 1:
            self._add_message(line, _parse_number(words[0]), " ".join(words[1:]))
        elif keyword == "END":
            self._is_recording = False
        elif keyword == ("SAMPLES" if self._reads_samples else "EVENTS") and "HREF" in words:
            raise FixjaxError(f"{self._path} holds head-referenced positions: convert it again with gaze positions")
        elif keyword in ("START", "SAMPLES"):  # the second lists the eyes that were converted, which may be fewer
            self._eyes = "".join(eye[0] for eye in ("LEFT", "RIGHT") if eye in map(str.upper, words)) or self._eyes
        elif keyword == "EFIX" and not self._reads_samples:
            self._add_fixation(line, words)
        if keyword == "START":
            self._is_recording = True
            if not self._has_markers:
                self.trials.append(_Trial())
            if math.isnan(self.trials[-1].start):
                self.trials[-1].start = _parse_number(words[0])

    def _add_fixation(self, line: int, words: list[str]) -> None:
        time, _, duration = map(_parse_number, words[1:4])
        x, y = self._parse_position(words[4], words[5])
        fixation = {"line": line, "eye": words[0].upper(), "time": time, "duration": duration, "x": x, "y": y}
        trial = self.trials[-1]
        trial.fixations.append(fixation)
        trial.last_gaze_line = line
        if time < trial.start and len(self.trials) > 2 and self.trials[-2].last_gaze_line:  # it has a part of this one
            self.trials[-2].fixations.append(fixation)
            self.trials[-2].annotations.append(_Annotation(0, "", {"time": trial.start, "message": "trial end"}))

    def _start_trial(self, time: float, label: str) -> None:
        if not self._has_markers:  # any recordings so far preceded the first trial
            preamble = _Trial(
                last_gaze_line=max(trial.last_gaze_line for trial in self.trials),
                fixations=[fixation for trial in self.trials for fixation in trial.fixations],
                annotations=[entry for trial in self.trials for entry in trial.annotations],
            )
            self.trials, self._has_markers = [preamble], True
        self.trials.append(_Trial(label, time if self._is_recording else math.nan))

    def _add_message(self, line: int, time: float, text: str) -> None:
        if offset := _OFFSET.match(text):  # by how much the message came late
            time, text = time - int(offset[1]), text[offset.end() :]
        marker = _TRIAL_MARKER.fullmatch(text)
        is_trial_id = text.upper().startswith("TRIALID")
        if marker and (is_trial_id or not self._has_trial_ids):
            self._has_trial_ids |= is_trial_id
            self._start_trial(time, marker[1])
        annotations = self.trials[-1].annotations
        if screen := _SCREEN.match(text):
            left, top, right, bottom = (_parse_number(word.rstrip(",")) for word in screen.groups()[1:])
            self._origin, self._directions = (
                (left, top),
                (math.copysign(1, right - left), math.copysign(1, bottom - top)),
            )
            # Programs disagree on whether the far edge is the last pixel, and every screen's sides are even.
            self._screen = (abs(right - left) + 1) // 2 * 2, (abs(bottom - top) + 1) // 2 * 2
        elif variable := _VARIABLE.fullmatch(text):
            annotations.append(_Annotation(line, _name_variable(variable[1]), {"value": variable[2]}))
        elif (variables := _VARIABLE_LIST.fullmatch(text)) and variables[1].lower() == "labels":
            self._variable_names = list(map(_name_variable, variables[2].split()))
        elif variables:
            pairs = zip(self._variable_names, variables[2].split(), strict=False)
            annotations += [_Annotation(line, name, {"value": value}) for name, value in pairs]
        elif draw_list := _DRAW_LIST.fullmatch(text):
            self._add_draw_list(line, time, draw_list[1])
        elif image := _IMAGE.fullmatch(text):
            fields = {"time": time, "message": f"IMGLOAD {image[2]}", **self._locate_image(*image.groups())}
            annotations.append(_Annotation(line, _STIMULUS_KIND, fields))
        elif not text.upper().startswith(("!CAL", "!CMD", "!MODE", "!V IAREA")):
            kind = _STIMULUS_KIND if not marker and extract_stimulus(text, self._matcher)[0] else ""
            annotations.append(_Annotation(line, kind, {"time": time, "message": text}))

    def _add_draw_list(self, line: int, time: float, name: str) -> None:
        """Adds the commands of a `.vcl` file. Its path is relative to the recording, which may have been moved up."""
        parts = PureWindowsPath(name).parts
        inner = [part for part in parts if part != ".."]
        directory = self._path.absolute().parent
        paths = (directory.joinpath(*parts), directory.joinpath(*inner), directory.parent.joinpath(*inner))
        self._draw_lists[name] = file = next((path for path in paths if path.is_file()), None)
        if file:
            with make_text_opener(file)() as lines:
                for command in filter(None, map(_DRAW_COMMAND.match, lines)):
                    self._add_message(line, time, f"{command[1] or ''}!V {' '.join(_split_line(command[2]))}")

    def _locate_image(self, mode: str, file: str, arguments: str) -> dict[str, float]:
        values, index = [float(word) for word in arguments.split()], self._matcher.find_image(file)
        file_size = self._matcher.pictures[index].size[::-1] if index != NO_PICTURE else (math.nan, math.nan)
        if mode.upper() == "FILL":
            values = [0, 0, *self._screen]
        width, height = values[2:4] if len(values) > 3 else file_size
        is_centered = mode.upper() == "CENTER"
        x, y = values[:2] if len(values) > 1 else [side / 2 * is_centered for side in self._screen]
        return {
            "left": x - is_centered * width / 2,
            "top": y - is_centered * height / 2,
            "width": width,
            "height": height,
        }


def _name_variable(name: str) -> str:
    return f"recorded_{name}" if name.lower() in (*_ROLES, "x", "y", "line", "index") else name


def _split_line(line: str) -> list[str]:
    """Splits a line, also one whose tabs a spreadsheet has turned into semicolons or commas."""
    if "\t" not in line and (separator := re.match(r'"?(?:\w+|EFIX [LR] +\d+)"?\s*([;,])', line, re.IGNORECASE)):
        line = line.replace(separator[1], " ")
    return line.replace('"', "").split()


def _parse_number(word: str) -> float:
    return math.nan if word == "." else float(word.replace(",", "."))
