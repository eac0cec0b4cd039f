import json

import numpy as np
import pytest
import scipy.io
import scipy.ndimage
from PIL import Image

from fixjax.data import load_images
from fixjax.errors import FixjaxError

BARN, LAKE = [(100, 80), (250, 120), (310, 220)], [(60, 200), (180, 40)]
SCREEN = {"screen": (400, 300)}
CASES = {
    **dict.fromkeys(("binary_map_png", "binary_map_mat"), ({}, {"barn": BARN, "lake": LAKE[::-1]})),
    **dict.fromkeys(("salicon_json", "coco_search_json", "eyelink_asc"), ({}, {"barn": BARN, "lake": LAKE})),
    **dict.fromkeys(("imotions", "label_column_saccades", "lost_as_zero", "plain_both_eyes"), ({}, {"barn": BARN})),
    **dict.fromkeys(("merged_stimuli", "small_picture_mostly_missed"), ({}, {"barn": BARN})),
    **dict.fromkeys(("smi_idf_events", "smi_raw_labelled", "smi_eye_lost"), (SCREEN, {"barn": BARN})),
    **dict.fromkeys(("joined_recordings", "tobii_sdk_samples"), (SCREEN, {"barn": BARN})),
    "same_name_in_subfolders": ({}, {"farm/001": BARN, "water/001": LAKE}),
    "out_of_order": ({"first": 3}, {"barn": BARN}),
    "fixationpoint_plain": ({"name_pattern": "{viewer}_{image}_*"}, {"010": BARN, "011": LAKE}),
    "name_inside_file_name": (
        {"name_pattern": "{group}_{image}"},
        {"1": [*BARN[:2], (30, 30), BARN[2], (90, 90)], "2": [*LAKE, (20, 250)]},
    ),
    "samples_with_messages": (SCREEN, {"barn": BARN[:1]}),
}


@pytest.mark.parametrize("case", CASES)
def test_each_awkward_study_gives_its_answer(shared, case):
    folder, (options, expected) = shared(f"awkward/{case}"), CASES[case]
    dataset = load_images(folder / "images", next(one for one in folder.iterdir() if one.name != "images"), **options)
    assert {one.name: list(map(tuple, one.fixations.round(1).tolist())) for one in dataset.pictures} == expected


def asc(*trials):
    lines = ["** CONVERTED FROM p1.edf", "MSG\t1 DISPLAY_COORDS 0 0 199 99", ">>>>>>> CALIBRATION <<<<", "\t -65  6"]
    return "\n".join([*lines, *trials]) + "\n"


def recording(*inside, start=1000):
    """Has two fixations, which on a centred `cat` are at (10, 20) and (50, 40). `inside` goes between them."""
    return "\n".join([
        f"START\t{start} \tRIGHT\tSAMPLES\tEVENTS", f"{start}\t  60.0\t  30.0\t 9.0\t...",
        f"{start + 1}\t .\t .\t 0.0\t...",
        f"EFIX R   {start + 10}\t{start + 209}\t200\t  60.0\t  30.0\t 900", *inside,
        f"EFIX R   {start + 300}\t{start + 549}\t250\t 100.0\t  50.0\t 900", f"END\t{start + 600} \tSAMPLES\tEVENTS",
    ])  # fmt: skip


BOTH = [(10, 20, 10), (50, 40, 300)]
ASC = {
    "variable": (asc("MSG\t990 TRIALID 1", recording(), "MSG\t1700 !V TRIAL_VAR shown cat.png"), BOTH),
    "loaded before": (asc(r"MSG 900 !V IMGLOAD CENTER ..\my pictures\cat.png 100 50", recording()), BOTH),
    "loaded after": (asc("MSG 990 TRIALID 1", recording(), "MSG 1700 !V IMGLOAD TOP_LEFT cat.png 50 10"), BOTH),
    "in the trial's name": (asc("MSG 990 TRIALID cat.png", recording()), BOTH),
    "late, scaled": (asc(recording("MSG 1260 10 !V IMGLOAD TOP_LEFT cat.png 90 40 50 40")), [(20, 20, 50)]),
    "named, then shown": (asc("MSG 990 IMAGENAME cat.png", recording("MSG 1250 image online")), [(50, 40, 50)]),
    "hidden": (asc("MSG 990 image cat", recording("MSG 1250 stimulus_offset")), BOTH[:1]),
    "after another": (asc("MSG 900 !V IMGLOAD CENTER cross.png", recording("MSG 1250 cat.png")), [(50, 40, 50)]),
}


@pytest.mark.parametrize("case", ASC)
def test_an_asc_file_says_what_was_shown_when_and_where(load, case):
    dataset = load({"p1.asc": ASC[case][0]})
    assert list(map(tuple, dataset.fixations[["x", "y", "onset"]].to_numpy().tolist())) == ASC[case][1]
    assert dataset.trials[["image", "viewer", "lost"]].to_numpy().tolist() == [["cat", "p1", 0.5]]


def test_an_asc_file_without_trial_ids_has_a_trial_for_each_recording(load):
    trials = (f"MSG {start - 9} !V IMGLOAD CENTER cat.png\n{recording(start=start)}" for start in (1000, 5000))
    assert load({"p1.asc": asc(*trials)}).pictures[0].trials.tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize(
    "save",
    [lambda text: text.replace("\n", "\r\n").encode("utf-16"), lambda text: text.replace(".0", ",0"), str.lower,
     lambda text: text.replace("\t", ";"), lambda text: text.replace("\t", ","),
     lambda text: f"\ufeffMy study\n\n{text}"],
)  # fmt: skip
def test_an_asc_file_is_read_however_it_was_saved(load, points, save):
    assert points(load({"p1.asc": save(ASC["variable"][0])})) == {"cat": [(0, 10, 20), (0, 50, 40)]}


def test_smi_samples_follow_their_messages_and_the_stated_screen(load):
    lines = [
        "## Subject:\tal",
        "## Calibration Area:\t200\t100",
        "Time\tType\tTrial\tL POR X [px]\tL POR Y [px]\tL Event Info",
    ]
    events = [(70, "Fixation")] * 3 + [None] + [(59, "Fixation"), (61, "Fixation"), (0, "Blink"), (100, "Fixation")]
    for step, event in enumerate(events):
        cells = f"SMP\t1\t{event[0]}\t{event[0] and 30}\t{event[1]}" if event else "MSG\t1\t# Message: cat.png"
        lines.append(f"{10**10 + 20_000 * step}\t{cells}")
    dataset = load("\n".join(lines))
    assert dataset.fixations[["viewer", "x", "onset", "duration"]].to_numpy().tolist() == [
        ["al", 10, 20, 40],
        ["al", 50, 80, 20],
    ]
    assert dataset.trials["lost"].tolist() == [0.25]


def test_a_recent_imotions_export(load):
    table = """#INFO,,,
#Respondent Name,al,,
#DATA,,,
Row,Timestamp,EventSource,SourceStimuliName,Duration,EventSource,Gaze X,Gaze Y,Fixation Index,Fixation X,Fixation Y,Fixation Duration
1,5000,1,cat,3000,,,,,,,
2,5010,,cat,,1,9,9,1,10,20,150
3,5020,,cat,,,,,,,,
4,5030,,cat,,1,11,21,1,10,20,150
5,5300,,cat,,1,51,41,2,50,40,250"""  # noqa: E501
    with pytest.raises(FixjaxError, match="holds screen coordinates"):
        load(table)
    actual = load(table, screen=(100, 80)).fixations[["viewer", "x", "onset", "duration"]]
    assert actual.to_numpy().tolist() == [["al", 10, 10, 150], ["al", 50, 300, 250]]


def test_coco_finds_a_picture_in_its_tasks_folder(load, pictures, save_picture, points):
    for task in ("stop sign", "cup"):
        save_picture(pictures / task / "01.jpg")
    entry = {
        "name": "01.jpg",
        "subject": 2,
        "task": "stop sign",
        "bbox": [1, 2, 3, 4],
        "X": [5, 6],
        "Y": [7, 8],
        "T": [90],
    }
    dataset = load({"train.json": json.dumps([entry])})
    assert points(dataset) == {"stop sign/01": [(0, 5, 7), (0, 6, 8)]}
    np.testing.assert_array_equal(dataset.fixations["duration"], [90, np.nan], equal_nan=True)


def test_salicon_as_matlab_files(tmp_path, pictures, points):
    gaze = np.array(
        [(np.array([[11, 21], [51, 41]]),), (np.empty((0, 0)),), (np.array([[3, 4]]),)], [("fixations", object)]
    )
    scipy.io.savemat(tmp_path / "cat.mat", {"gaze": gaze, "resolution": [80, 100]})
    assert points(load_images(pictures, tmp_path / "cat.mat")) == {"cat": [(0, 10, 20), (0, 50, 40), (1, 2, 3)]}


def test_binary_maps_are_told_from_blurred_ones_even_as_jpeg(tmp_path, pictures, points):
    lit = np.zeros((80, 100))
    lit[20, 10] = lit[40, 50] = 255
    (tmp_path / "maps").mkdir()
    Image.fromarray(np.uint8(scipy.ndimage.gaussian_filter(lit, 5) * 150)).save(tmp_path / "maps/cat_fixMap.jpg")
    with pytest.raises(FixjaxError, match="blurred map"):
        load_images(pictures, tmp_path / "maps")
    Image.fromarray(np.uint8(lit)).save(tmp_path / "maps/cat_fixPts.jpg")
    assert points(load_images(pictures, tmp_path / "maps")) == {"cat": [(0, 10, 20), (0, 50, 40)]}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("p1.asc", asc("EFIX R 10 20"), "line 5 is cut short"),
        ("p1.asc", asc("START 10 LEFT"), "no EFIX lines"),
        ("p1.asc", asc(*(f"MSG 9 !V IMGLOAD TOP_LEFT {one} 0" for one in ("cat.png 0", "dog.jpg 100")), recording()),
         "together"),
        ("a.json", '[{"name": "cat", "X": [1, 2], "Y": [1]}]', "lists of one length"),
        ("a.json", '[{"name": "cat", "X": [1', "as JSON"),
        ("a.json", '{"annotations": [{"fixations": []}]}', "as SALICON's"),
        ("cat.mat", "text", "cannot read the map"),
    ],
    ids=lambda value: value[:12],
)  # fmt: skip
def test_a_damaged_file_gives_one_line(load, name, content, message):
    with pytest.raises(FixjaxError, match=message):
        load({name: content})


def test_a_name_pattern_is_suggested_and_then_reads_names_that_hold_its_separator(load, pictures, save_picture):
    save_picture(pictures / "big_cat.png")
    files = dict.fromkeys(("old_al_big_cat_1.csv", "new_bo_dog_1.csv"), "x,y\n10,20") | {"notes.csv": "x,y\n1,2"}
    with pytest.raises(FixjaxError, match=r'`name_pattern="\*_\*_\{image\}_\*"`'):
        load(files)
    dataset = load(files, name_pattern="{group}_{viewer}_{image}_*")
    assert dataset.fixations[["image", "viewer", "group"]].to_numpy().tolist() == [
        ["big_cat", "al", "old"],
        ["dog", "bo", "new"],
    ]
    assert "notes.csv" in "".join(dataset.private_notes)
    assert "notes.csv" not in "".join(dataset.notes)


def test_the_only_picture_does_not_take_a_file_named_for_another(load, points, pictures):
    files = {"G_cat.csv": "x,y\n10,20", "G_dog.csv": "x,y\n5,5"}
    with pytest.raises(FixjaxError, match="name_pattern"):
        load(files, images=pictures / "cat.png")
    assert points(load(files, images=pictures / "cat.png", name_pattern="*_{image}")) == {"cat": [(0, 10, 20)]}


def test_one_eye_is_taken_however_the_rows_spell_it_and_the_picture(load, points):
    table = "image,eye,x,y\nCAT,l,10,20\ncat.png,R,12,22\ncat.png,L,50,40\ncat,R,52,42"
    assert points(load(table)) == {"cat": [(0, 10, 20), (0, 50, 40)]}


def test_stimuli_with_like_names_stay_apart_across_files(load, points):
    files = {"a.csv": "image,x,y\ncat.png,10,20", "b.csv": "image,x,y\nmirrored/cat.png,90,20"}
    assert points(load(files)) == {"cat": [(0, 10, 20)]}


@pytest.mark.parametrize(
    "table",
    ["idx,x,y\n0,10,20\n1,50,40\n2,9,9\n0,30,30", "x,y\n10,20\n50,40\n9,9\nx,y\n30,30",
     "subject,MappedFixationPointX,MappedFixationPointY\na,10,20\na,50,40\na,9,9\nb,30,30"],
)  # fmt: skip
def test_viewers_in_one_file_are_not_pooled(load, table):
    assert load({"cat.csv": table}).pictures[0].viewers.tolist() == [0, 0, 0, 1]
