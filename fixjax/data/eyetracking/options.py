"""What the user declares about an eye tracker's files."""

import dataclasses
from collections.abc import Mapping, Sequence

from fixjax.data.display import CoordinateSystem, Display
from fixjax.errors import FixjaxError

MILLISECONDS_PER_UNIT = {"s": 1e3, "ms": 1.0, "us": 1e-3, "ns": 1e-6}
COLUMN_ROLES = ("image", "viewer", "trial", "x", "y", "time", "duration")
FIXATION_DURATIONS = 40, 3000
"""The plausible medians in ms. The range is narrower than the factor of 1,000 between units."""


def find_plausible_unit(value: float, bounds: tuple[float, float]) -> str | None:
    """Returns the unit in which `value` is within `bounds` milliseconds."""
    return next(
        (unit for unit, scale in MILLISECONDS_PER_UNIT.items() if bounds[0] <= value * scale <= bounds[1]), None
    )


@dataclasses.dataclass(frozen=True)
class ReadOptions:
    """The arguments of `load_images` of the same names."""

    display: Display
    columns: Mapping[str, str]
    name_pattern: str | None = None
    coordinates: str | None = None
    rows: str | None = None
    time_unit: str | None = None
    event_column: str | None = None
    onset_message: str | None = None
    header: Sequence[str] | None = None
    gaze_samples: bool = False
    first: int | None = None
    sigma: float | None = None

    def __post_init__(self) -> None:
        if unknown := sorted(set(self.columns) - set(COLUMN_ROLES)):
            raise FixjaxError(f"a column's role is one of {', '.join(COLUMN_ROLES)}, not {unknown[0]!r}")
        for name, value, choices in (
            ("coordinates", self.coordinates, list(CoordinateSystem)),
            ("rows", self.rows, ["fixations", "samples"]),
            ("time_unit", self.time_unit, list(MILLISECONDS_PER_UNIT)),
        ):
            if value and value not in choices:
                raise FixjaxError(f"`{name}` is one of {', '.join(choices)}, not {value!r}")
