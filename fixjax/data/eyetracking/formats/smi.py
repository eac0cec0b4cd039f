"""SMI's event text, which mixes rows of several kinds, each with its own header."""

import re
from pathlib import Path

import pandas as pd

from fixjax.data.eyetracking.schema import Header
from fixjax.data.tables.table import Table
from fixjax.errors import FixjaxError

_COLUMNS = ["Trial", "Start", "Duration", "Location X", "Location Y"]
_FIXATION = re.compile(r"\s*fixation\s*(\w*)\s*", re.IGNORECASE)
_USER_EVENT = re.compile(r"\s*user\s*event\s*", re.IGNORECASE)


def merge_fixations_and_messages(table: Table, path: Path | None) -> list[Table]:
    """Returns one table of both, by time."""
    header = Header(table.header)
    if not header.has_all("Event Type", *_COLUMNS):
        raise FixjaxError(f"{table.name} looks like SMI's events, but lacks one of Event Type, {', '.join(_COLUMNS)}")
    event, trial, start, *others = (header.find_columns(name)[0] for name in ("Event Type", *_COLUMNS))
    rows: dict[int, list[str]] = {}
    for line, cells in enumerate(table.iter_rows(), table.first_line):
        row = [*cells, *[""] * len(table.header)]
        if fixation := _FIXATION.fullmatch(row[event]):
            rows[line] = [*(row[column] for column in (trial, start, *others)), fixation[1].upper(), ""]
        elif _USER_EVENT.fullmatch(row[event]):
            rows[line] = [row[trial], row[start], "", "", "", "", " ".join(row[start + 1 :]).strip()]
    frame = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="line"), [*_COLUMNS, "eye", "message"], object)
    frame = frame.sort_values(
        "Start", key=lambda times: pd.to_numeric(times.str.replace(r"\D", "", regex=True)), kind="stable"
    )
    return [Table.from_frame(table.name, frame, table.preamble)]
