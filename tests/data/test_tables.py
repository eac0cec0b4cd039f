import io

import openpyxl
import pytest

from fixjax.data.eyetracking import formats
from fixjax.errors import FixjaxError

CLEAN = "image,viewer,x,y\ncat.png,Zoé,10.5,20\ncat.png,Al,30,40.25\ndog.jpg,Al,5,6\n"
EXPECTED = {"cat": [(0, 30, 40.25), (1, 10.5, 20)], "dog": [(0, 5, 6)]}
TABS = CLEAN.replace(",", "\t")


def workbook(merged=(), **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
    book.save(saved := io.BytesIO())
    return saved.getvalue()


SAVED_AS = {
    "commas": CLEAN,
    "tabs": TABS,
    "decimal commas": CLEAN.replace(",", ";").replace(".5", ",5").replace(".25", ",25"),
    "quoted decimal commas": CLEAN.replace("10.5", '"10,5"').replace("40.25", '"40,25"'),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": TABS.replace("\n", "\r\n").encode("utf-16"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "old Mac lines": CLEAN.replace("\n", "\r"),
    "upper case": CLEAN.upper(),
    "spaces": CLEAN.replace(",", " , "),
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "title": 'sep=,\n"Study 1, 17 inch screen\n\n' + CLEAN,
    "trailing separators": CLEAN.replace("0\n", "0,,\n"),
    "repeated header": CLEAN.replace("dog", "image,viewer,x,y\ndog"),
    "other names": CLEAN.replace("image,viewer,x,y", "Stimulus,Subject ID,Fix_X,Fix_Y"),
    "units": CLEAN.replace("x,y", "x (px),y (px)").replace(",5,", ",5 px,"),
    "merged cells": workbook(
        merged=["B2:B3", "C3:C4"],
        data=[["", "image", "viewer", "x", "y"], ["", "cat", "Zoé", 10.5, 20], ["", "", "Al", 30, 40.25],
              ["", "dog", "", 5, 6]],
    ),
    "workbook": workbook(
        notes=[["Read me"]],
        data=[["Title"], [], ["Image", "Viewer", "X", "Y"], ["cat", "Zoé", 10.5, 20], ["cat", "Al", "30", 40.25], [],
              ["dog", "Al", 5, 6]],
    ),
}  # fmt: skip


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_table_as_people_save_it_gives_the_clean_result(load, points, form):
    dataset = load(SAVED_AS[form])
    assert points(dataset) == EXPECTED
    assert dataset.notes[0] == "Fixations: 3 read, 3 kept, 0 dropped."


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_accented_names_match_in_any_encoding(load, points, pictures, save_picture, encoding):
    save_picture(pictures / "cafe\N{COMBINING ACUTE ACCENT}.png")
    assert list(points(load("image,x,y\ncafé.png,10,20".encode(encoding))).values()) == [[(0, 10, 20)]]


def test_each_sheet_may_be_a_viewer(load, points):
    header = ["image", "x", "y"]
    assert points(load(workbook(bo=[header, ["cat", 7, 8]], al=[header, ["cat", 1.125, 6]]))) == {
        "cat": [(0, 1.12, 6), (1, 7, 8)]
    }


@pytest.mark.parametrize(
    ("x", "y", "expected"),
    [("1,096", "20.5", 1096), ("1.096", "20,5", 1096), ("1,096", "20,5", 1.1), ("1.096,5", "9", 1096.5),
     ("1 096", "20", 1096), ("1.096", "20.125", 1.1), ("1e3", "20", 1000)],
)  # fmt: skip
def test_the_other_values_settle_what_a_mark_means(load, points, pictures, save_picture, x, y, expected):
    save_picture(pictures / "wide.png", (40, 1200))
    assert points(load(f"image;x;y\nwide;{x};{y}"))["wide"][0][1] == expected


def test_missing_values_are_counted(load):
    rows = "".join(f"cat,{missing},5\n" for missing in ("", ".", "-", "NaN", "N/A", "inf"))
    assert load(f"image,x,y\n{rows}cat,5,5").notes[0] == "Fixations: 7 read, 1 kept, 6 dropped (6 without coordinates)."


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", '"x": NAME.*"y": NAME'),
        (bytes(range(256)), '"x": NAME.*"y": NAME'),
        ("image,across,down\ncat,1,2", '"x": NAME.*"y": NAME'),
        ("image,x,y\n", "no fixations"),
        ("image,x,y\ncat,,", "no fixation with coordinates"),
        ("title\nimage,x,y\n\ncat,about 4,5", "line 4: 'about 4' is not a number"),
        ("image;x;y\ncat;9;9\ncat;1,096;20", "line 3: '1,096' may hold decimals or thousands"),
        ("image,x,y\ncat,10,5,20,5", "line 2 has 5 values under 3 column names"),
        ('image,x,y,key\ncat,5,5,"\ncat,6,6,a\ncat,7,7,"', "line 2 has a quotation mark"),
        ("image,x,y,x\ncat,5,5,6", "2 columns called 'x'"),
        (SAVED_AS["workbook"][:500], "as a workbook"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "binary",
)
def test_an_unclear_table_gives_one_line_with_the_cause(load, content, message):
    with pytest.raises(FixjaxError, match=message) as raised:
        load(content)
    assert "\n" not in str(raised.value)


def test_a_file_over_the_limit_is_refused(load, monkeypatch):
    monkeypatch.setattr(formats, "MAX_FILE_BYTES", 10)
    with pytest.raises(FixjaxError, match="export fewer columns"):
        load(CLEAN)


def test_a_long_table_loses_nothing_between_chunks(load, points):
    expected = [(0, row * 37 % 99 + 1, row * 53 % 80) for row in range(60_000)]
    assert points(load("image,x,y\n" + "".join(f"cat,{x},{y}\n" for _, x, y in expected))) == {"cat": expected}
