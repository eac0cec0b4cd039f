"""Stage 1: declares what a layout's columns mean, and finds the column of each role in a header."""

import collections
import dataclasses
import enum
import functools
from collections.abc import Callable, Sequence
from pathlib import Path

from fixjax.data.display import CoordinateSystem
from fixjax.data.eyetracking.options import MILLISECONDS_PER_UNIT
from fixjax.data.gaze import some_of
from fixjax.data.tables.cells import to_keyword
from fixjax.data.tables.table import Table

Names = tuple[str, ...]
"""A column's possible names, best first. `{eye}` stands for each of the `eyes`, and a final `*` for any text."""
Columns = dict[str, int]
"""The index of the column of each role."""

TIME_ROLES = ("time", "start", "end", "onset", "duration")
RECT_ROLES = ("left", "top", "width", "height")
NUMBER_ROLES = ("x", "y", *RECT_ROLES, "file_width", "file_height", "order", "lost", *TIME_ROLES)
_LABEL_ROLES = ("image", "recording", "trial", "message", "fixation_id", "fixation_flag", "on_image", "eye", "valid")
EVENT_CANDIDATE = "event candidate"
"""With a number, the role of each of a schema's `event` columns."""
UNIT_SPELLINGS = {
    **dict(zip(("seconds", "milliseconds", "microseconds", "nanoseconds"), MILLISECONDS_PER_UNIT, strict=True)),
    **{unit: unit for unit in MILLISECONDS_PER_UNIT},
    **dict.fromkeys(("sec", "secs"), "s"),
    "msec": "ms",
    **dict.fromkeys(("usec", "\N{GREEK SMALL LETTER MU}s"), "us"),
}


def make_identifier_names(*nouns: str) -> Names:
    suffixes = ("", "id", "name", "number", "nr", "index", "idx", "num", "no")
    return tuple(f"{noun} {suffix}".strip() for noun in nouns for suffix in suffixes)


VIEWER_NAMES = make_identifier_names("viewer", "participant", "subject", "observer", "subj", "user", "respondent")
"""Every schema accepts these beside its own, because users add such a column when they join files."""


class RowType(enum.Enum):
    FIXATIONS = "fixations"
    REPEATED_FIXATIONS = "fixations, repeated on each of their samples"
    SAMPLES = "samples"


@dataclasses.dataclass(frozen=True)
class PositionColumns:
    """A pair of columns for x and y."""

    pattern: str
    """Their name, with `{}` for the axis."""
    system: CoordinateSystem
    system_with_screen: CoordinateSystem | None = None
    """Replaces `system` if a screen is described. It is for layouts that do not declare an origin."""
    row_type: RowType | None = RowType.FIXATIONS
    """What the names declare. A table of fixations may still repeat them."""
    needs_rect: bool = False
    """Whether to use these only if the table states where the image was."""

    @property
    def names(self) -> tuple[str, str]:
        return self.pattern.replace("{}", "x"), self.pattern.replace("{}", "y")


@dataclasses.dataclass(frozen=True)
class TableSchema:
    """One layout. Column names are compared without letter case, spaces or punctuation."""

    name: str
    positions: tuple[PositionColumns, ...]
    marker: Names = ()
    """One of these columns must be present too."""
    eyes: Names = ("",)

    image: Names = ()
    viewer: Names = ()
    recording: Names = ()
    trial: Names = ()
    message: Names = ()
    fixation_id: Names = ()
    event: Names = ()
    """Columns of which one may label each row as a fixation, a saccade or a blink."""
    fixation_flag: Names = ()
    on_image: Names = ()
    eye: Names = ()
    valid: Names = ()

    order: Names = ()
    time: Names = ()
    """When the sample was taken or the event began, on any clock."""
    start: Names = ()
    """When the trial began, on that clock."""
    end: Names = ()
    """When the event ended."""
    onset: Names = ()
    """When the fixation began, from the trial's start."""
    duration: Names = ()
    time_unit: str | None = None
    starts_at_first_row: bool = False
    """Whether the export covers exactly the time in which the image was visible."""
    lost: Names = ()
    """The fraction of the trial's samples that were lost."""

    left: Names = ()
    top: Names = ()
    width: Names = ()
    height: Names = ()
    """With the previous three, the image's rectangle on the screen."""
    file_width: Names = ()
    file_height: Names = ()
    is_y_up: bool = False

    viewer_prefix: str | None = None
    image_prefix: str | None = None
    screen_prefix: str | None = None
    """The text that precedes each of these values in the preamble."""
    ignored: Names = ()
    """The exact names of columns that only seem to have a role."""
    is_plain: bool = False
    """Whether anyone may have written it, so that its column names alone declare little."""
    is_final: bool = False
    """Whether every row is a fixation as it stands."""
    has_other_sensors: bool = False
    """Whether a sample without a position is another sensor's, because lost gaze has a sentinel."""
    has_viewer_ids: bool = True
    """False if the reader generated the values of the `viewer` column."""
    prepare: Callable[[Table, Path | None], list[Table]] | None = None
    """Rewrites a table, given its file, before its columns are resolved."""
    skip_reason: str | None = None
    """Why such a table is not read."""


class Header:
    """Finds a table's columns by name."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = [name.strip() for name in names]
        self._columns = collections.defaultdict(list)
        for column, name in enumerate(names):
            self._columns[to_keyword(name)].append(column)
        self._columns.pop("", None)

    def find_columns(self, name: str, eye: str = "") -> list[int]:
        """Returns the columns that match `name`. An exact match excludes the others."""
        if name.endswith("*"):
            return [column for column, text in enumerate(self.names) if text.lower().startswith(name[:-1].lower())]
        matches = self._columns.get(to_keyword(name.replace("{eye}", eye)), [])
        return [column for column in matches if self.names[column] == name] or matches

    def find_first(self, names: Names, eye: str = "") -> list[int]:
        """Returns the columns that match the first of `names` that any does."""
        return next(filter(None, (self.find_columns(name, eye) for name in names)), [])

    def has_all(self, *names: str, eye: str = "") -> bool:
        return all(self.find_columns(name, eye) for name in names)


@functools.lru_cache(maxsize=16)
def resolve_columns(
    names: tuple[str, ...], schema: TableSchema, position: PositionColumns, overrides: tuple[tuple[str, str], ...]
) -> list[Columns]:
    """Returns the columns of each eye that has its own, or else a list of one. `overrides` has the user's names.

    Raises:
        LookupError: with the rest of a sentence about the table.
    """
    header = Header([name if name.strip() not in schema.ignored else "" for name in names])
    spellings = {role: getattr(schema, role) for role in (*_LABEL_ROLES, *NUMBER_ROLES[2:])}
    for role in TIME_ROLES:
        spellings[role] = tuple(f"{name} {unit}".strip() for name in spellings[role] for unit in ("", *UNIT_SPELLINGS))
    spellings |= {"x": position.names[:1], "y": position.names[1:], "viewer": (*schema.viewer, *VIEWER_NAMES)}
    spellings |= {f"{EVENT_CANDIDATE} {index}": (name,) for index, name in enumerate(schema.event)}
    declared = {role: Header(names).find_columns(name) for role, name in overrides}
    for role, name in overrides:
        if not declared[role]:
            raise LookupError(f"has no column {name!r} for the {role}; it has {some_of(header.names, 12)}")
    eyes = []
    for eye in schema.eyes:
        matches = {role: header.find_first(candidates, eye) for role, candidates in spellings.items()}
        matches = {
            role: match for role, match in matches.items() if match and match not in declared.values()
        } | declared
        for role in ("x", "y", "image", "viewer"):
            if len(match := matches.get(role, [])) > 1:
                raise LookupError(f"has {len(match)} columns called {names[match[0]].strip()!r}; rename one")
        columns = {role: match[0] for role, match in matches.items()}
        if "x" in columns and "y" in columns and columns not in eyes:
            eyes.append(columns)
    return [columns for columns in eyes if not any(columns.items() < other.items() for other in eyes)]
