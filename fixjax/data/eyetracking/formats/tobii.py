"""Tobii exports that need more than a schema: Studio's event files, and Pro Lab's mapping to snapshots."""

import dataclasses
import re
from pathlib import Path

import pandas as pd

from fixjax.data.eyetracking.schema import Header
from fixjax.data.tables.files import open_tables
from fixjax.data.tables.table import Table

MESSAGE_COLUMN = "Event-Data"
_SNAPSHOT_COLUMN = re.compile(r"\s*(Mapped [^\[]*?|Width|Height)\s*\[(.+)\]\s*", re.IGNORECASE)


def append_events(table: Table, path: Path | None) -> list[Table]:
    """Appends, as messages, the `ImageStart` and `ImageEnd` events in the `Event-Data` file beside `Fixation-Data`."""
    header = Header(table.header)
    file = path and path.with_name(path.name.replace("Fixation-Data", MESSAGE_COLUMN))
    if (
        not file
        or file == path
        or not file.is_file()
        or header.has_all("StimuliName")
        or not header.has_all("Timestamp")
    ):
        return [table]
    for event_table in open_tables(file, lambda row: {"Timestamp", "Event", "Descriptor"} <= set(row)):
        events = event_table.to_frame().query("Event in ['ImageStart', 'ImageEnd']")
        time_column = table.header[header.find_columns("Timestamp")[0]]
        messages = pd.DataFrame(
            {time_column: events["Timestamp"], MESSAGE_COLUMN: events["Event"] + " " + events["Descriptor"]}
        )
        return [Table.from_frame(table.name, pd.concat([table.to_frame(), messages]), table.preamble, [file])]
    return [table]


def split_snapshots(table: Table, path: Path | None) -> list[Table]:
    """Returns a table for each snapshot, in which only its columns `Mapped fixation X [snapshot]` … have names."""
    matches = [_SNAPSHOT_COLUMN.fullmatch(name) for name in table.header]

    def rename_column(name: str, match: re.Match[str] | None, snapshot: str) -> str:
        if not match:
            return name
        prefix = "" if match[1].lower().startswith("mapped") else "Snapshot "
        return prefix + match[1] if match[2] == snapshot else ""

    snapshots = dict.fromkeys(match[2] for match in matches if match and match[1].lower().startswith("mapped"))
    return [
        dataclasses.replace(
            table,
            header=[rename_column(name, match, snapshot) for name, match in zip(table.header, matches, strict=True)],
            preamble=[[f"Snapshot: {snapshot}"]],
        )
        for snapshot in snapshots
    ] or [table]
