import numpy as np
import pytest

from fixjax.data import load_images
from fixjax.errors import FixjaxError
from fixjax.files import replacing
from fixjax.ledger import Ledger

ON_CAT = {"cat": [(0, 10, 20)]}


@pytest.mark.parametrize("label", ["cat", "cat.png", "CAT.PNG", "cat.jpg", r"C:\stimuli\cat.png", "img/cat.png"])
def test_a_picture_is_found_however_it_is_named(load, points, label):
    assert points(load(f"whatever,x,y\n{label},10,20")) == ON_CAT


def test_names_with_dots_and_leading_zeros(load, points, pictures, save_picture):
    for name in ("cat.1.png", "007.png"):
        save_picture(pictures / name)
    assert points(load("image,x,y\ncat.1,5,5\n7,6,6")) == {"007": [(0, 6, 6)], "cat.1": [(0, 5, 5)]}


@pytest.mark.parametrize("path", ["cat/al.csv", "al/cat.csv"])
def test_a_folder_or_file_may_name_the_picture(load, points, path):
    assert points(load({path: "x,y\n10,20", path.replace("cat", "bird"): "x,y\n5,5"})) == ON_CAT


def test_the_only_picture_takes_fixations_that_name_none(load, points, pictures):
    assert points(load("x,y\n10,20", images=pictures / "cat.png")) == ON_CAT


def test_the_only_picture_does_not_take_those_of_other_folders(load, points, pictures):
    assert points(load({"cat/al.csv": "x,y\n10,20", "dog/al.csv": "x,y\n5,5"}, images=pictures / "cat.png")) == ON_CAT


@pytest.mark.parametrize("table", ["shown,x,y\ndog.jpg,5,5", "image,x,y\ndog,5,5\nbird,6,6"])
def test_the_only_picture_does_not_take_those_of_other_stimuli(load, pictures, table):
    with pytest.raises(FixjaxError, match="names none of the images"):
        load(table, images=pictures / "cat.png")


def test_counts_are_not_taken_for_the_names_of_numbered_pictures(load, points, pictures, save_picture):
    for name in ("1.png", "2.png"):
        save_picture(pictures / name)
    assert points(load("trial,scene,x,y\n1,2,5,5")) == {"2": [(0, 5, 5)]}
    with pytest.raises(FixjaxError, match=r'only numbers match.*"image": NAME'):
        load("trial,x,y\n1,5,5")


def test_two_columns_that_name_different_pictures_need_a_choice(load, points):
    table = "prime,target,who,across,down\ndog,cat,al,10,20"
    columns = {"x": "across", "y": "down", "viewer": "who"}
    with pytest.raises(FixjaxError, match=r"'prime' and 'target'.*`columns="):
        load(table, columns=columns)
    assert points(load(table, columns=columns | {"image": "Target"})) == ON_CAT


def test_one_file_name_in_two_folders_is_two_stimuli(load, points):
    assert points(load("image,x,y\npictures/cat.png,10,20\nblurred/cat.png,5,5")) == ON_CAT
    with pytest.raises(FixjaxError, match=r"blurred/cat.png.*sharp/cat.png"):
        load("image,x,y\nsharp/cat.png,10,20\nblurred/cat.png,5,5")


def test_every_dropped_fixation_is_accounted_for(load, points):
    rows = ["cat,al,100,5", "cat,al,0,1", "cat,bo,7,7", "cat,al,9,9", "cat,al,,", "bird,al,5,5", ",al,5,5"]
    dataset = load("\n".join(["image,viewer,x,y", *rows]), first=1)
    assert points(dataset) == {"cat": [(0, 0, 1), (1, 7, 7)]}
    assert dataset.notes == (
        "Fixations: 7 read, 2 kept, 5 dropped (1 while no stimulus was shown; 1 on stimuli that are not among the "
        "pictures; 1 outside their picture; 1 without coordinates; 1 after a viewer's first 1 on a picture).",
        "No fixations on 1 of 2 pictures: 'dog'.",
        "Read as: plain table. Viewers: column 'viewer'; rows: fixations; images: column 'image'; coordinates: image "
        "pixels.",
        "Stimuli that are not among the images: 'bird'.",
    )


def test_copies_and_outputs_in_the_folder_add_nothing(load, points, tmp_path):
    table = "image,viewer,x,y\ncat,al,10,20"
    files = {"a.csv": table, "a copy.tsv": table.replace(",", "\t")}
    own = tmp_path / "study/out/b.csv"
    with Ledger(own.parent).claim({own: ""}), replacing(own) as partial:
        partial.write_text("image,x,y\ncat,5,5")
    dataset = load(files | {"old/points.csv": "image,source,x,y\ncat,sift,5,5"}, skip=tmp_path / "study/out")
    assert points(dataset) == ON_CAT
    assert [path.name for path in dataset.inputs] == ["a copy.tsv", "a.csv"]


def test_an_unreadable_picture_is_reported_and_the_rest_load(load, points, pictures):
    (pictures / "dog.jpg").write_text("broken")
    dataset = load("image,x,y\ncat,10,20\ndog,5,5")
    assert (points(dataset), list(dataset.unreadable)) == (ON_CAT, ["dog"])


@pytest.mark.parametrize(
    ("xy", "options"),
    [
        ("60,30", {"screen": (200, 100)}),
        ("70,40", {"screen": (300, 160), "fit": True}),
        ("5,20", {"screen": (50, 60), "fit": True}),
        ("0.1,0.25", {"coordinates": "picture_fraction"}),
        ("0.3,0.3", {"coordinates": "screen_fraction", "screen": (200, 100)}),
    ],
)
def test_a_plain_table_is_in_the_frame_that_the_options_say(load, points, xy, options):
    assert points(load(f"image,x,y\ncat,{xy}", **options)) == ON_CAT


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ("cat,0.1,0.25", {}, 'between 0 and 1.*coordinates="picture_fraction"'),
        ("cat,0.1,0.25", {"screen": (200, 100)}, "between 0 and 1"),
        ("cat,5,5\ncat,150,5\ncat,150,90", {}, "2 of 3 fixations fall outside.*`screen=\\(W, H\\)`"),
        ("cat,60,30\ncat,90,70\ncat,140,50\n" * 10, {}, "10 of 30 fixations fall outside.*`screen=\\(W, H\\)`"),
        ("cat,5,5", {"screen": (200, 100)}, "fall outside.*`fit`"),
        ("cat,5,5", {"screen": (90, 90)}, "larger than the screen .90x90.: add `fit=True`"),
        ("cat,5,5", {"fit": True}, "`fit=True` needs"),
        ("cat,5,5", {"first": 2}, '"viewer": NAME'),
        ("cat,5,5", {"coordinates": "degrees"}, "`coordinates` is one of"),
        ("cat,5,5", {"columns": {"viewer": "who"}}, "no column 'who' for the viewer"),
        ("cat,5,5\n,6,6\n,7,7", {}, "image column is empty in 2 of 3 rows"),
        ("bird,5,5", {}, "names 'bird': check `images`"),
    ],
)
def test_what_cannot_be_right_names_the_flag_that_mends_it(load, rows, options, message):
    with pytest.raises(FixjaxError, match=message):
        load(f"image,x,y\n{rows}", **options)


def test_first_takes_files_for_viewers_only_where_they_share_a_picture(load, points):
    table = "x,y\n10,20\n5,5"
    with pytest.raises(FixjaxError, match='"viewer": NAME'):
        load({"al/cat.csv": table, "al/dog.csv": table}, first=1)
    assert points(load({"bo/cat.csv": table}, first=1))["cat"] == [(0, 10, 20), (1, 10, 20)]


def test_stated_coordinates_may_mostly_miss(load, points):
    dataset = load("image,x,y\ncat,10,20\ncat,150,5\ncat,150,90", coordinates="picture")
    assert points(dataset) == ON_CAT
    assert "Most fixations miss 'cat'" in dataset.notes[-1]


def test_gaze_samples_are_refused_unless_wanted(load):
    random = np.random.default_rng(0)
    samples = np.repeat(random.uniform(10, 70, (10, 2)), 15, axis=0) + random.normal(0, 0.3, (150, 2))
    table = "image,x,y\n" + "".join(f"cat,{x:.2f},{y:.2f}\n" for x, y in samples)
    with pytest.raises(FixjaxError, match=r"raw gaze samples.*`gaze_samples=True`"):
        load(table)
    assert len(load(table, gaze_samples=True).pictures[0].fixations) == 150


def test_a_missing_table_is_an_error(pictures):
    with pytest.raises(FixjaxError, match=r"no file or directory .* for `fixations`"):
        load_images(pictures, pictures / "absent.csv")
