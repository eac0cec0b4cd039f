import dataclasses

import numpy as np
import pandas as pd
import pytest

from fixjax.data import Dataset, load_dataset, load_images

COLUMNS = ["image", "viewer", "trial", "order", "x", "y", "onset", "duration"]
STUDY = """image,subject,trial,group,pupil,start,duration,x,y
dog,bo,7,old,3.1,10,200,5,6
cat,bo,8,old,3.2,20,200,500,6
cat,bo,8,old,3.3,300,250,10,20
cat,al,2,young,3.4,15,180,30,40
cat,al,2,young,3.5,250,190,31,10
cat,al,5,young,3.6,12,210,50,60
dog,al,6,young,3.7,12,210,,
"""


def rows(table, *columns):
    return [tuple(row) for row in table[list(columns)].to_numpy().tolist()]


def test_the_table_says_who_looked_when_and_for_how_long(load):
    dataset = load(STUDY)
    assert list(dataset.fixations) == [*COLUMNS, "group"]
    assert rows(dataset.fixations, *dataset.fixations) == [
        ("cat", "al", 2, 0, 30, 40, 15, 180, "young"),
        ("cat", "al", 2, 1, 31, 10, 250, 190, "young"),
        ("cat", "al", 5, 0, 50, 60, 12, 210, "young"),
        ("cat", "bo", 8, 0, 10, 20, 300, 250, "old"),
        ("dog", "bo", 7, 0, 5, 6, 10, 200, "old"),
    ]
    cat = dataset.pictures[0]
    assert (cat.viewers.tolist(), cat.trials.tolist(), cat.trials.dtype) == ([0, 0, 0, 1], [0, 0, 1, 2], np.int32)
    assert rows(dataset.trials, "image", "viewer", "trial", "group")[-2] == ("dog", "al", 6, "young")
    assert repr(dataset) == "<Dataset 'pictures': 2 pictures, 5 fixations>"


def test_first_counts_over_a_viewers_trials(load):
    assert rows(load(STUDY, first=2).fixations, "viewer", "trial")[:3] == [("al", 2), ("al", 2), ("bo", 8)]


def test_the_table_follows_the_pictures(load):
    dataset = load(STUDY, max_side=50)
    assert rows(dataset.every(2).fixations, "x", "y") == [(15, 20), (15.5, 5), (25, 30), (5, 10)]
    assert set(dataclasses.replace(dataset, all_pictures=dataset.pictures[1:]).trials["image"]) == {"dog"}
    bare = Dataset("pictures", dataset.pictures).fixations
    assert (list(bare), len(bare)) == (COLUMNS, 0)


def test_filters_keep_empty_trials_and_reach_every_picture(load, small_mit1003):
    late = load(STUDY).every(2).filter(fixations=lambda table: table["onset"] > 100)
    assert rows(late.fixations, "viewer", "order", "x") == [("al", 0, 31), ("bo", 0, 10)]
    assert (len(late.trials), len(late.all_pictures[1].fixations)) == (3, 0)
    old = late.filter(trials=lambda table: table["group"] == "old")
    assert (old.pictures[0].fixations.tolist(), old.pictures[0].viewers.tolist(), len(old.trials)) == (
        [[10, 20]],
        [0],
        1,
    )
    first_viewer = load_dataset("mit1003", small_mit1003).filter(trials=lambda table: table["viewer"] == "1")
    assert [picture.fixation_map is None for picture in first_viewer.pictures] == [True, False]


@pytest.mark.parametrize("seed", range(4))
def test_a_table_reads_back_as_itself(tmp_path, pictures, seed):
    draw = np.random.default_rng(seed)
    trial = np.sort(draw.integers(12, size=60))
    given = pd.DataFrame({
        "image": draw.choice(["cat", "dog"], 12)[trial],
        "viewer": draw.choice(["007", "10", "9", "Zoé, A"], 12)[trial],
        "trial": draw.choice(["", "practice "])  + pd.Series(trial).astype(str),
        "x": draw.uniform(-2, 80, 60),
        "y": draw.uniform(0, 80, 60),
        "duration": draw.choice([np.nan, 200.25, 1000], 60),
        "type": draw.choice(["a\nb", "fixation", None], 12)[trial],
        "age": draw.choice([np.nan, 20, 31.5], 12)[trial],
    })  # fmt: skip
    table = load_images(pictures, given).fixations
    assert len(table) == (given["x"] >= 0).sum()
    assert {"type", "age"} < set(table)
    table.to_csv(tmp_path / "saved.csv", index=False)
    for saved in (table, tmp_path / "saved.csv"):
        pd.testing.assert_frame_equal(load_images(pictures, saved).fixations, table, check_exact=True, equal_nan=True)


def test_the_home_folder_is_expanded(load, tmp_path, monkeypatch):
    expected = load(STUDY).fixations
    monkeypatch.setenv("HOME", str(tmp_path))
    assert load_images("~/pictures", "~/study/table.csv").fixations.equals(expected)


@pytest.mark.parametrize(
    "table",
    [
        "image,viewer,x,y\ncat,al,10,9\ncat,al,20,9\ndog,al,9,9\ndog,al,9,50\ncat,al,30,9\ncat,al,40,9",
        "image,viewer,fix_index,x,y\ncat,al,1,10,9\ncat,al,2,20,9\ncat,al,1,30,9\ncat,al,2,40,9",
        "image,viewer,onset,duration,x,y\ncat,al,5,200,10,9\ncat,al,300,200,20,9\ncat,al,9,200,30,9\ncat,al,280,99,40,9",
        {"a.csv": "image,viewer,x,y\ncat,al,10,9\ncat,al,20,9", "b.csv": "image,viewer,x,y\ncat,al,30,9\ncat,al,40,9"},
    ],
)
def test_two_showings_are_two_trials_of_one_viewer(load, table):
    cat = load(table).pictures[0]
    assert (cat.fixations[:, 0].tolist(), cat.trials.tolist()) == ([10, 20, 30, 40], [0, 0, 1, 1])
    assert not cat.viewers.any()


@pytest.mark.parametrize(
    ("column", "values", "xs"),
    [("fix_index", (3, 1, 2), [20, 30, 10]), ("onset", (600, 0, 300), [20, 30, 10]),
     ("time", (400, 200, 300), [10, 20, 30]), ("order", (2, 2, 2), [10, 20, 30])],
)  # fmt: skip
def test_only_a_counter_or_a_clock_sorts_a_trial(load, column, values, xs):
    cat = load(
        f"image,viewer,{column},x,y\n" + "".join(map("cat,al,{},{},9\n".format, values, (10, 20, 30), strict=False))
    ).pictures[0]
    assert (cat.fixations[:, 0].tolist(), cat.trials.any()) == (xs, False)


@pytest.mark.parametrize(
    ("header", "first", "second", "onsets"),
    [
        ("onset,duration", "0.05,0.2", "0.3,0.25", [50, 300]),
        ("start,end", "50000,250000", "300000,550000", [50, 300]),
        ("start [s],duration (ms)", "0.05,200", "0.3,250", [50, 300]),
        ("start,duration", "900050,200", "900300,250", [np.nan, np.nan]),
    ],
)
def test_times_become_milliseconds_and_are_never_invented(load, header, first, second, onsets):
    table = load(f"image,{header},x,y\ncat,{first},10,9\ncat,{second},50,9").fixations
    np.testing.assert_array_equal(table[["onset", "duration"]].T, [onsets, [200, 250]], equal_nan=True)


def test_a_recording_is_named_only_where_a_name_would_pool_two(load):
    header = "ParticipantName,RecordingName,MediaName,FixationIndex,FixationPointX (MCSpx),FixationPointY (MCSpx)\n"
    table = load(header + "al,r1,cat,1,5,5\nal,r2,dog,1,5,5\nbo,r3,cat,1,5,5\nbo,r4,cat,1,6,6").fixations
    assert table["viewer"].tolist() == ["al", "bo (r3)", "bo (r4)", "al"]


@pytest.mark.parametrize(
    ("sample", "onset", "duration"),
    [("eyelink.xls", 246, 260), ("gazepoint", 283, 260), ("pupil_neon", 235, 260), ("smi_begaze.txt", 236, 260),
     ("tobii_studio.tsv", 233, 260), ("tobii_pro_lab.tsv", 233, np.nan), ("tobii_studio_old", 240, 260)],
)  # fmt: skip
def test_each_sample_export_gives_its_times(tmp_path, shared, save_picture, sample, onset, duration):
    save_picture(tmp_path / "i100856683.jpeg", (768, 1024))
    table = load_images(tmp_path, shared(f"exports/{sample}"), screen=(1280, 1024)).fixations
    np.testing.assert_array_equal(table.loc[1, ["onset", "duration"]].tolist(), [onset, duration], equal_nan=True)
    assert table.groupby(["viewer", "trial"]).size().tolist() == [4, 4, 4]
