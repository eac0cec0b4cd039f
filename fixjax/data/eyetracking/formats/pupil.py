"""Pupil Cloud's `sections.csv`, which says when each section began and who wore the glasses."""

from pathlib import Path

from fixjax.data.eyetracking.schema import Header
from fixjax.data.tables.files import open_tables
from fixjax.data.tables.table import Table

_KEY = "section id"


def join_sections(table: Table, path: Path | None) -> list[Table]:
    file = path and path.with_name("sections.csv")
    section_tables = open_tables(file, lambda row: _KEY in row) if file and file.is_file() else []
    if not file or not section_tables or _KEY not in table.header:
        return [table]
    fixations, sections = table.to_frame(), section_tables[0].to_frame().drop_duplicates(_KEY)
    header = Header(table.header)
    sections = sections[[name for name in sections if name == _KEY or not header.has_all(str(name))]]
    return [Table.from_frame(table.name, fixations.merge(sections, "left", _KEY).set_axis(fixations.index), (), [file])]
