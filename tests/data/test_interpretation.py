"""What is inferred, what stops the run, and the options that settle it."""

import json

import numpy as np
import pandas as pd
import pytest
import scipy.io

import fixjax
from fixjax.cli import main
from fixjax.data import load_dataset, load_images
from fixjax.errors import FixjaxError

PAGE = {"page": np.broadcast_to(np.uint8(0), (3000, 1280))}
ASC_IMAGES = {name: np.broadcast_to(np.uint8(0), (600, 800)) for name in ("cat", "dog")}


def make_reading_table(**columns):
    """Returns 120 fixations that advance by 25 pixels on a long page, which is less than 1% of its diagonal."""
    index = np.arange(120)
    durations = np.random.default_rng(0).integers(150, 350, len(index))
    table = pd.DataFrame({"x": 200 + 25 * (index % 40), "y": 400 + 900 * (index // 40), "time": np.cumsum(durations)})
    return table.assign(**{"duration": durations, **columns})


def get_inference(data, subject):
    return data.interpretations[0].inferences[subject].value


@pytest.mark.parametrize("columns", [{}, {"event": "fixation"}, {"fix_index": range(120)}])
def test_duration_column_outranks_small_steps(columns):
    table = make_reading_table(**columns)
    assert load_images(PAGE, table).fixations["duration"].tolist() == table["duration"].tolist()


@pytest.mark.parametrize(
    ("table", "observation"),
    [
        (make_reading_table(duration=250), "does not vary"),
        (
            make_reading_table(time=range(0, 24_000, 200)).drop(columns="duration"),
            "200 units of time apart, and barely",
        ),
        (
            pd.DataFrame(np.random.default_rng(0).uniform(0, 1200, (60, 2)), columns=["x", "y"]).assign(
                t=range(0, 600, 10)
            ),
            "10 units of time apart, and move like fixations",
        ),
    ],
)
def test_ambiguous_row_type_names_the_option(table, observation):
    with pytest.raises(FixjaxError, match=f'{observation}.*`rows="samples"` or `rows="fixations"`'):
        load_images(PAGE, table, coordinates="picture")
    assert len(load_images(PAGE, table, rows="fixations", time_unit="ms", coordinates="picture").fixations) == len(
        table
    )


def test_files_with_one_header_are_interpreted_alike(tmp_path):
    rng = np.random.default_rng(0)
    for viewer, spread in (("a", 300), ("b", 300), ("steady", 2)):
        xy = rng.normal((640, 1500), spread, (40, 2)).clip(1, 1279)
        pd.DataFrame(xy, columns=["x", "y"]).assign(t=range(0, 8000, 200)).to_csv(
            tmp_path / f"{viewer}.csv", index=False
        )
    assert load_images(PAGE, tmp_path, coordinates="picture").fixations["viewer"].value_counts().tolist() == [40] * 3


@pytest.mark.parametrize("extra_columns", [{}, {"pupil": 3}])
def test_files_in_different_units_are_rejected(tmp_path, extra_columns):
    table = make_reading_table().drop(columns="time")
    table.to_csv(tmp_path / "a.csv", index=False)
    table[:50].assign(duration=table["duration"] / 1000, **extra_columns).to_csv(tmp_path / "b.csv", index=False)
    with pytest.raises(FixjaxError, match=r"seems? to be in .*`time_unit`"):
        load_images(PAGE, tmp_path)


def test_implausible_duration_needs_time_unit(load):
    with pytest.raises(FixjaxError, match="is 8, which is plausible in no unit"):
        load("image,x,y,duration\ncat,5,5,8")
    assert load("image,x,y,duration\ncat,5,5,8", time_unit="ms").fixations["duration"].tolist() == [8]


def test_gaze_samples_keep_the_unit_of_samples():
    table = make_reading_table(time=range(0, 480, 4)).drop(columns="duration")
    assert load_images(PAGE, table, gaze_samples=True).fixations["onset"].max() == 476


def test_irregular_samples_are_detected():
    rng = np.random.default_rng(0)
    xy = np.repeat([(300, 900), (900, 1200), (400, 2000), (1000, 2400)], 15, axis=0) + rng.normal(0, 4, (60, 2))
    table = pd.DataFrame(xy, columns=["x", "y"]).assign(time=np.cumsum(rng.uniform(22, 45, 60)))
    assert len(load_images(PAGE, table).fixations) == 4


@pytest.mark.parametrize(("starts", "is_known"), [((60_000, 65_000), False), ((3000, 3000), True)])
def test_onset_on_a_session_clock_is_unknown(load, starts, is_known):
    rows = [
        f"{image},{start + step},5,5" for image, start in zip(("cat", "dog"), starts, strict=True) for step in (0, 300)
    ]
    assert load("\n".join(["image,onset,x,y", *rows])).fixations["onset"].notna().tolist() == [is_known] * 4


def test_titta_times_outrank_sample_indices(load):
    table = load(
        "start,end,startT,endT,dur,xpos,ypos,trial\n0,192,0,320,320,5,5,cat.png\n216,528,360,880,520,9,9,cat.png"
    )
    assert table.fixations["onset"].tolist() == [0, 360]


def test_event_column_is_found_or_declared(load):
    table = "image,x,y,eye_event,code\ncat,5,5,fixation,1\ncat,6,6,saccade,2\ncat,7,7,fixation,2"
    assert load(table).fixations["x"].tolist() == [5, 7]
    assert load(table, event_column="code=2").fixations["x"].tolist() == [6, 7]
    with pytest.raises(FixjaxError, match='`event_column="code=VALUE"`'):
        load(table, event_column="code")
    with pytest.raises(FixjaxError, match="'now', 'next' each label fixations"):
        load("image,x,y,now,next\ncat,5,5,fixation,saccade\ncat,6,6,saccade,fixation")


def test_stimulus_column_outranks_area_names(load):
    header = "Stimulus,Participant,Fixation Position X [px],Fixation Position Y [px],AOI Name"
    assert len(load(f"{header}\ncat.rtf,a,5,5,cat\ncat.rtf,a,6,6,-", screen=(100, 80)).fixations) == 2


def test_each_snapshot_of_a_glasses_export_has_its_own_columns(load, points):
    mapped = [f"Mapped {name} [{image}]" for image in ("cat", "dog") for name in ("fixation X", "fixation Y")]
    header = ",".join(["Participant name", "Event", "Fixation point X", "Fixation point Y", *mapped])
    table = f"{header}\na,cat IntervalStart,900,900,10,20,,\na,,900,900,,,30,40"
    assert points(load(table)) == {"cat": [(0, 10, 20)], "dog": [(0, 30, 40)]}


def test_old_pupil_core_export_has_y_up(load, points):
    table = "id,start_timestamp,duration,norm_pos_x,norm_pos_y,on_srf\n0,500,0.3,0.1,0.75,True\n1,500.4,0.3,2,2,False"
    assert points(load({"cat/a.csv": table})) == {"cat": [(0, 10, 20)]}


@pytest.mark.parametrize("marks", [{0: "IMAGENAME cat.png", 6: "IMAGENAME dog.jpg"}, {0: "cat", 6: "dog"}])
def test_gazepoint_messages_in_user_column(load, marks):
    rows = [
        f"{50 + row / 10},0.5,0.5,{50 + row // 3 * 0.3},{row % 3 / 10},{row // 3},1,0,{marks.get(row, 0)}"
        for row in range(12)
    ]
    data = load("\n".join(["TIME,FPOGX,FPOGY,FPOGS,FPOGD,FPOGID,FPOGV,CS,USER", *rows]), screen=(100, 100))
    assert data.fixations[["image", "onset"]].to_numpy().tolist() == [
        ["cat", 0],
        ["cat", 300],
        ["dog", 0],
        ["dog", 300],
    ]


@pytest.mark.parametrize("as_csv", [False, True])
def test_jspsych_samples_are_placed_by_their_target(load, as_csv):
    samples = [{"x": 220 + step // 12 * 100, "y": 140, "t": 40 * step} for step in range(24)]
    target = {"#stimulus": {"left": 200, "top": 100, "width": 200, "height": 160}, "#button": {}}
    trials = [
        {"subject": "s1"},
        {"subject": "s1", "stimulus": "img/cat.png", "webgazer_data": samples, "webgazer_targets": target},
    ]
    cells = pd.DataFrame(trials).map(lambda value: json.dumps(value) if isinstance(value, list | dict) else value)
    data = load({"a.csv": cells.to_csv(index=False)} if as_csv else {"a.json": json.dumps(trials)})
    assert data.fixations[["viewer", "x", "y"]].round().to_numpy().tolist() == [["s1", 10, 20], ["s1", 60, 20]]


def test_rows_that_are_quoted_whole(load, points):
    assert points(load('"image\tx\ty"\n"cat\t10\t20"\n')) == {"cat": [(0, 10, 20)]}


def test_header_names_the_columns_of_files_without_one(load):
    files = {"cat/a": "10 20 0.0 0.25\n30  40 0.3 0.5 \n", "cat/README": "Rows of x, y, start and end."}
    with pytest.raises(FixjaxError, match='`header="x,y"`'):
        load(files)
    table = load(files, header="x,y,start,end", time_unit="s").fixations
    assert table[["viewer", "x", "onset", "duration"]].to_numpy().tolist() == [["a", 10, 0, 250], ["a", 30, 300, 200]]
    with pytest.raises(FixjaxError, match="line 1 has 4 values, but `header` has 2"):
        load(files, header="x,y")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ('id,gaze\n1,"[[0, 1, 2]]"', "arrays in the cells of 'gaze'.*data frame"),
        ("id,time,value\n1,2,\n1,2,3,4,5", "rows of 5 values under 3 names.*data frame"),
        ("1,2\n3,4", "no header: name its 2 columns"),
    ],
)
def test_unreadable_table_is_described(load, table, message):
    with pytest.raises(FixjaxError, match=message):
        load(table)


def test_unreadable_matlab_file_is_described(tmp_path, pictures):
    scipy.io.savemat(tmp_path / "all.mat", {"trials": {"xy": np.ones((3, 2))}})
    with pytest.raises(FixjaxError, match=r"trials \(1x1 struct\).*data frame"):
        load_images(pictures, tmp_path / "all.mat")


def test_area_files_among_the_fixations_are_no_viewers(load):
    files = {"a.csv": "image,x,y\ncat,5,5", "areas.csv": "image,area,x,y,width,height\ncat,top,1,1,9,9"}
    data = load(files | {"cat.txt": "AOI name: ear\n\nX\tY\n1\t2\n\nAOI name: tail\n"})
    assert data.trials["viewer"].tolist() == ["a"]
    assert set(data.skipped_files) == {"areas.csv", "cat.txt"}


@pytest.mark.parametrize(
    ("values", "expected"),
    [(("1.1", "1.10"), ["1.1", "1.10"]), (("1.9", "1.10"), ["1.9", "1.10"]), (("0.50", "0.25"), [0.5, 0.25])],
)
def test_descriptors_keep_significant_zeros(load, values, expected):
    assert load("image,viewer,v,x,y\ncat,a,{},5,5\ncat,b,{},5,5".format(*values)).trials["v"].tolist() == expected


def test_viewers_without_fixations_are_counted(load):
    data = load("image,viewer,x,y\ncat,a,5,5\ncat,a,6,6\ncat,b,500,5\nbird,c,5,5")
    assert {"No fixations from 1 of 2 viewers.", "Viewers who saw none of the images: 1."} <= set(data.notes)
    assert "No fixations from 'b'." in data.private_notes


def make_asc(*lines, header=()):
    """Returns a trial with fixations at 100, 1100 and 2100 ms. The second is at (200, 300) on a centered image."""
    fixations = [f"EFIX R {time}\t{time + 299}\t300\t{x}\t540\t9" for time, x in ((100, 960), (1100, 760), (2100, 900))]
    start = [
        "** CONVERTED FROM a.edf",
        "MSG 0 DISPLAY_COORDS = 0 0 1919 1079",
        *header,
        "MSG 1 TRIALID 1",
        "START 2 RIGHT",
    ]
    return "\n".join([*start, *fixations, "END 3000", *(f"MSG {line}" for line in lines)]) + "\n"


ASC_CASES = {
    "clear": (["1000 !V CLEAR 0 0 0", "1000 !V IMGLOAD CENTER cat.png 960 540", "2000 !V CLEAR 0 0 0"], 200),
    "offset": (["3001 2001 !V IMGLOAD CENTER cat.png 960 540", "3002 1002 !V CLEAR 0 0 0"], 200),
    "trial result": (["1000 !V IMGLOAD CENTER cat.png 960 540", "2000 TRIAL_RESULT 0"], 200),
    "named first": (["5 load cat.png", "1000 !V IMGLOAD TOP_LEFT cat.png 360 240", "2000 blank_screen"], 400),
    "onset first": (
        ["1000 STIM_ONSET cat.png", "1000 !V IMGLOAD CENTER cat.png 960 540 1600 1200", "2000 STIM_OFFSET"],
        300,
    ),
    "fill": (["1000 !V IMGLOAD FILL cat.png", "2000 !V CLEAR 0 0 0"], 760 / 2.4),
    "redrawn": (
        [
            "1000 !V IMGLOAD CENTER cat.png",
            "1200 !V CLEAR 0 0 0",
            "1200 !V IMGLOAD CENTER cat.png",
            "2000 !V CLEAR 0 0 0",
        ],
        200,
    ),
    "components": (
        [
            "5 fixation_ONSET",
            "1000 face_ONSET",
            "1050 sound_ONSET",
            "2000 face_OFFSET",
            "3001 !V TRIAL_VAR pic cat.png",
        ],
        200,
    ),
    "draw list": (["0 -10 !V DRAW_LIST ../../runtime/VC_1.vcl"], 400),
}


@pytest.mark.parametrize("case", ASC_CASES)
def test_asc_messages_time_and_place_the_image(load, case):
    lines, x = ASC_CASES[case]
    draw_list = (
        "0 CLEAR 0 0 0\n-990 IMGLOAD TOP_LEFT  ..\\images\\cat.png 360 240\n-990 DRAWBOX 1 2\n-1990 CLEAR 0 0 0\n"
    )
    table = load({"a.asc": make_asc(*lines), "runtime/VC_1.vcl": draw_list}, images=ASC_IMAGES).fixations
    np.testing.assert_allclose(table[["x", "y", "onset", "duration"]], [[x, 300, 100, 300]], rtol=1e-6)


def test_asc_with_several_components_needs_onset_message(load):
    files = {"a.asc": make_asc("5 prime_ONSET", "1000 target_ONSET", "3001 !V TRIAL_VAR pic cat.png")}
    with pytest.raises(FixjaxError, match=r"'prime_ONSET', 'target_ONSET'.*`onset_message="):
        load(files, images=ASC_IMAGES)
    assert load(files, images=ASC_IMAGES, onset_message="target_onset").fixations["onset"].tolist() == [100, 1100]
    assert len(load(files, images=ASC_IMAGES, onset_message="TRIALID").fixations) == 3


def test_asc_displayed_size_sets_sigma(load):
    data = load({"a.asc": make_asc("1 !V IMGLOAD CENTER cat.png 960 540 400 300")}, images=ASC_IMAGES)
    assert [picture.sigma for picture in data.pictures] == [72, 36]


def test_asc_of_another_image_does_not_land_on_the_only_one(load):
    with pytest.raises(FixjaxError, match=r"it names 'bird\.png'"):
        load({"a.asc": make_asc("1 !V IMGLOAD CENTER bird.png")}, images={"cat": ASC_IMAGES["cat"]})


@pytest.mark.parametrize("precedes_trial", [False, True])
def test_asc_variable_lists_become_descriptors(load, precedes_trial):
    values = "!V TRIAL_VAR_DATA easy cat.png"
    header = ["MSG 0 TRIAL_VAR_LABELS task shown", *[f"MSG 0 {values}"] * precedes_trial]
    data = load({"a.asc": make_asc(*[f"3001 {values}"] * (not precedes_trial), header=header)}, images=ASC_IMAGES)
    assert data.trials[["image", "task"]].to_numpy().tolist() == [["cat", "easy"]]


@pytest.mark.parametrize(("ids", "expected"), [(("-1", "-1"), "ab"), (("1", "1"), "ab"), (("7", "8"), "78")])
def test_asc_placeholder_subject_does_not_merge_viewers(load, ids, expected):
    files = {
        f"{name}.asc": make_asc(f"1 !V IMGLOAD CENTER {image}.png", f"3001 !V TRIAL_VAR SUBJECT_ID {viewer_id}")
        for name, image, viewer_id in zip("ab", ASC_IMAGES, ids, strict=True)
    }
    assert load(files, images=ASC_IMAGES).trials["viewer"].tolist() == list(expected)


def test_asc_samples_give_lost_data_and_fixations(load):
    head = ["MSG 0 DISPLAY_COORDS 0 0 799 599", "START 0 LEFT RIGHT", "SAMPLES GAZE RIGHT RATE 250", "MSG 0 cat.png"]
    samples = [f"{time}\t{'.' if time >= 1600 else 200 + time // 800 * 300}\t300\t9\t..." for time in range(0, 2000, 4)]
    detected = load({"a.asc": "\n".join([*head, *samples])}, images=ASC_IMAGES)
    assert detected.fixations["x"].tolist() == [200, 500]
    recorded = load({"a.asc": "\n".join([*head, *samples, "EFIX R 0 799 800 200 300 9"])}, images=ASC_IMAGES)
    assert recorded.trials["lost"].tolist() == detected.trials["lost"].tolist() == [0.2]


RECORDINGS = "subject,trial,x,y\n7,0,5,5\n7,1,6,6\n8,0,7,7\n8,1,8,8"


def test_trials_name_images_and_add_descriptors(load):
    trials = pd.DataFrame(
        {"Participant": ["007", "007", "8", "8"], "trial": [0, 1] * 2, "stimulus": ["cat", "dog", "dog", "cat"]}
    )
    table = load(RECORDINGS, trials=trials.assign(task=list("abcd"))).fixations
    assert table[["image", "x", "task"]].to_numpy().tolist() == [
        ["cat", 5, "a"],
        ["cat", 8, "d"],
        ["dog", 6, "b"],
        ["dog", 7, "c"],
    ]


def test_trials_add_groups_to_a_published_data_set(small_mit1003, tmp_path):
    (tmp_path / "participants.tsv").write_text("Participants\n\nparticipant_id\tgroup\nsub-01\told\nsub-03\tyoung\n")
    data = load_dataset("mit1003", small_mit1003, trials=tmp_path / "participants.tsv")
    assert data.trials["group"].fillna("").tolist() == ["old", "", "young", "old"]
    assert "`trials`, joined on viewer, covers 3 of 4 trials." in data.notes


@pytest.mark.parametrize(
    ("trials", "message"),
    [
        ({"trial": [1, 2], "image": ["cat", "dog"]}, "only it has the trial '2', and only they have '0'"),
        ({"trial": [0, 0, 1], "image": ["cat", "dog", "cat"]}, "different rows for trial '0'"),
        ({"viewer": ["P7"], "image": ["cat"]}, "only it has the viewer 'p7'"),
        ({"age": [1], "group": ["a"]}, "needs a column viewer, trial or image"),
    ],
)
def test_trials_that_do_not_match_are_rejected(load, trials, message):
    with pytest.raises(FixjaxError, match=message):
        load(RECORDINGS, trials=pd.DataFrame(trials))


def test_inspect_prints_the_record_and_draws_overlays(study, capsys):
    images, fixations = study
    output_directory = images.parent / "inspected"
    assert main(["inspect", f"--images={images}", f"--fixations={fixations}", f"--out={output_directory}"]) == 0
    printed = capsys.readouterr().out
    assert "column 'viewer'" in printed and "--coordinates" in printed and "Viewers: 4. Trials: 20." in printed
    assert len(list(output_directory.glob("*.inspect.overlay.png"))) == 5
    (record,) = json.loads((output_directory / "run.json").read_text())["interpretation"]
    assert (record["row_count"], record["inferences"]["rows"]["value"]) == (100, "fixations")
    table = fixjax.inspect(load_images(images, fixations)).set_index("subject")
    assert table.loc["coordinates", ["value", "basis"]].tolist() == ["image pixels", "assumed"]


def test_earlier_output_directory_among_the_fixations_is_not_read(study):
    images, fixations = study
    assert main(["gaze", f"--images={images}", f"--fixations={fixations}", f"--out={images.parent / 'first'}"]) == 0
    assert len(load_images(images, images.parent).fixations) == 100
    assert len(load_images(images, images.parent / "first/fixations.csv").fixations) == 100
