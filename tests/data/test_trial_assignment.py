"""One recording of three trials gives one table, however the experiment logged it."""

import gzip
import json

import numpy as np
import pandas as pd
import pytest

from fixjax.errors import FixjaxError

IMAGES = {name: np.broadcast_to(np.uint8(0), (600, 800)) for name in ("ant", "bee", "cow")}
EXPECTED = pd.DataFrame(
    [
        (image, 150 + 250 * order + 10 * trial, 100 + 200 * order, 40 + 320 * order, 280)
        for trial, image in enumerate(IMAGES)
        for order in range(3)
    ],
    columns=["image", "x", "y", "onset", "duration"],
)
TRIALS = pd.DataFrame({"trial": [0, 1, 2], "image": list(IMAGES)})


def assert_expected_fixations(data):
    table = data.fixations
    assert table["image"].tolist() == EXPECTED["image"].tolist()
    np.testing.assert_allclose(table[["x", "y"]], EXPECTED[["x", "y"]], atol=0.01)
    np.testing.assert_allclose(table[["onset", "duration"]], EXPECTED[["onset", "duration"]])


def make_asc(script, images=tuple(IMAGES), trials=(0, 1, 2), origin=(0, 0), y_direction=1):
    """Repeats `script` for each trial. Its steps are separated by `|`, and begin with their time in the trial."""
    lines = ["** CONVERTED FROM a.edf", "MSG 0 DISPLAY_COORDS 0 0 799 599"]
    for index, (trial, image) in enumerate(zip(trials, images, strict=True)):
        start = 5000 * (index + 1)
        for step in script.format(trial=trial, image=image).split(" | "):
            time, text = step.split(" ", 1)
            time = start + int(time)
            if text == "GAZE":
                for _, x, y, onset, duration in EXPECTED[EXPECTED["image"] == image].itertuples(index=False):
                    position = f"{x - origin[0]} {(y - origin[1]) * y_direction}"
                    lines.append(f"EFIX R {time + onset} {time + onset + duration - 1} {duration} {position} 9")
            elif text == "LATE_GAZE":
                lines.append(f"EFIX R {time} {time + 199} 200 400 300 9")
            else:
                lines.append(f"{text} {time} RIGHT" if text in ("START", "END") else f"MSG {time} {text}")
    return "\n".join(lines) + "\n"


ASC_SCRIPTS = {
    "trial id after start": "0 START | 0 TRIALID {trial} | 0 GAZE | 1000 !V TRIAL_VAR file {image}.png | 1001 END",
    "one recording": "0 start_trial | 0 GAZE | 1000 var file {image}.png | 1001 stop_trial",
    "variable before start": "-9 start_trial {trial} | -5 var file {image}.png | 0 START | 0 GAZE | 1000 END",
    "message before start": "-5 showing {image}.png | 0 START | 0 GAZE | 1000 END",
    "variable before trial id": "-9 !V TRIAL_VAR file {image}.png | -5 TRIALID {trial} | 0 START | 0 GAZE | 1000 END",
    "small overlay": "0 TRIALID {trial} | 0 START | 0 !V IMGLOAD FILL {image}.png | "
    "340 !V IMGLOAD CENTER dot.png 50 50 20 20 | 0 GAZE | 1000 END",
    "verb in a directory": "0 TRIALID {trial} | 0 START | 0 !V IMGLOAD FILL stop_trials/{image}.png | 0 GAZE",
    "mask": "-500 TRIALID {trial} | -500 START | 0 image_onset | 0 GAZE | 1000 mask_onset | 1100 LATE_GAZE | "
    "1400 END | 1401 !V TRIAL_VAR file {image}.png",
    "name with a suffix": "-500 TRIALID {trial} | -500 START | 0 {image}_onset | 0 GAZE | 1000 END",
}


@pytest.mark.parametrize("case", ASC_SCRIPTS)
def test_asc_script(load, case):
    text = make_asc(ASC_SCRIPTS[case]).replace(
        "MSG 0 ", "START 0 RIGHT\nMSG 0 " if case == "one recording" else "MSG 0 "
    )
    assert_expected_fixations(load({"a.asc": text}, images=IMAGES))


def test_end_of_the_declared_phase_ends_the_image(load):
    script = "-9 START | -9 start_trial | 0 start_phase view | 0 GAZE | 1000 end_phase view | 1100 LATE_GAZE"
    files = {"a.asc": make_asc(script + " | 1400 var file {image}.png | 1401 END")}
    assert_expected_fixations(load(files, images=IMAGES, onset_message="start_phase view"))


def test_gaze_coordinates_with_the_origin_at_the_center(load):
    script = "-5 TRIALID {trial} | -3 GAZE_COORDS -400 300 400 -300 | 0 START | 0 GAZE | 999 END | 1000 {image}.png"
    assert_expected_fixations(load({"a.asc": make_asc(script, origin=(400, 300), y_direction=-1)}, images=IMAGES))


@pytest.mark.parametrize("marker", ["TRIALID", "start_trial"])
def test_repeated_trial_label_keeps_its_image(load, marker):
    text = make_asc(f"0 {marker} {{trial}} | 0 START | 0 GAZE", ("ant", "bee", "bee", "cow"), (0, 1, 1, 2))
    table = load({"a.asc": text}, images=IMAGES, trials=TRIALS).fixations
    assert table[["image", "x"]].drop_duplicates().to_numpy().tolist() == EXPECTED[["image", "x"]].to_numpy().tolist()
    assert table["image"].value_counts().to_dict() == {"ant": 3, "bee": 6, "cow": 3}


def make_samples():
    """Returns 100 Hz samples. `fixation` is the row of `EXPECTED`; between fixations it and the position are NaN."""
    samples = pd.DataFrame({"time": np.arange(0, 3000, 10), "image": np.repeat(list(IMAGES), 100)})
    for index, (_, x, y, onset, duration) in enumerate(EXPECTED.itertuples(index=False)):
        is_inside = (samples["time"] - index // 3 * 1000 - onset).between(0, duration, "left")
        samples.loc[is_inside, ["fixation", "x", "y"]] = index, x, y
    return samples


def make_labeled_samples():
    samples = make_samples()
    event = np.where(samples.pop("fixation").notna(), "fixation", "saccade")
    return samples.fillna(400).assign(event=event)


@pytest.mark.parametrize("blank_row_count", [1, 12])
def test_event_rows_without_a_stimulus_do_not_end_the_trial(load, blank_row_count):
    samples = make_samples()
    table = pd.DataFrame(
        {
            "ParticipantName": "a",
            "MediaName": samples["image"],
            "RecordingTimestamp": samples["time"],
            "FixationIndex": samples["fixation"],
            "GazeEventDuration": 280,
            "FixationPointX (MCSpx)": samples["x"],
            "FixationPointY (MCSpx)": samples["y"],
        }
    )
    table = pd.concat([table[:46], table.loc[[45] * blank_row_count].assign(MediaName=""), table[46:]])
    assert_expected_fixations(load(table.to_csv(index=False), images=IMAGES))


def test_variable_late_in_the_trial_does_not_time_the_image(load):
    table = make_labeled_samples()
    step = table.index % 100
    messages = np.select([step == 0, step == 80], ["start_trial", "var file " + table.pop("image") + ".png"], "")
    assert_expected_fixations(load(table.assign(message=messages).to_csv(index=False), images=IMAGES))


def test_cue_validity_is_no_validity_code(load):
    table = make_labeled_samples()
    table["validity"] = np.where(table["image"] == "bee", "invalid", "valid")
    assert_expected_fixations(load(table.to_csv(index=False), images=IMAGES))


def test_rows_of_another_sensor_are_no_lost_samples(load):
    names = {"time": "Timestamp", "image": "SourceStimuliName", "x": "ET_GazeLeftx", "y": "ET_GazeLefty"}
    gaze = make_labeled_samples().drop(columns="event").rename(columns=names).assign(EventSource=1)
    sensor = gaze[["Timestamp", "SourceStimuliName"]].assign(Timestamp=gaze["Timestamp"] + 2, GSR=1.5)
    table = pd.concat([gaze, sensor]).sort_values("Timestamp").to_csv(index=False)
    assert load(table, images=IMAGES, screen=(800, 600)).trials["lost"].tolist() == [0, 0, 0]


def test_fixation_in_two_areas_counts_once(load):
    names = {
        "image": "Stimulus",
        "x": "Fixation Position X [px]",
        "y": "Fixation Position Y [px]",
        "onset": "Event Start Trial Time [ms]",
        "duration": "Event Duration [ms]",
    }
    table = EXPECTED.rename(columns=names).assign(Participant="a", Index=EXPECTED.index % 3 + 1, **{"AOI Name": "head"})
    table = pd.concat([table, table[1::3].assign(**{"AOI Name": "eye"})]).sort_index(kind="stable")
    assert_expected_fixations(load(table.to_csv(index=False), images=IMAGES, screen=(800, 600)))


def test_messages_appended_below_the_fixations(load):
    fixations = EXPECTED.assign(trial=EXPECTED.index // 3, time=EXPECTED.index // 3 * 5000 + EXPECTED["onset"])
    messages = pd.DataFrame({"trial": range(3), "time": [0, 5000, 10_000], "message": "image_onset " + TRIALS["image"]})
    table = pd.concat([fixations.drop(columns=["image", "onset"]), messages])
    assert_expected_fixations(load(table.to_csv(index=False), images=IMAGES))


def make_bids(events="", messages="", screen=(800, 600)):
    physio = {"Columns": ["timestamp", "x_coordinate", "y_coordinate"], "SamplingFrequency": 100, "StartTime": 0}
    fixations = "".join(
        f"{index // 3 * 1000 + onset}\t0.28\tfixation\tn/a\n" for index, onset in enumerate(EXPECTED["onset"])
    )
    samples = make_labeled_samples()[["time", "x", "y"]].to_csv(sep="\t", header=False, index=False)
    stimuli = "".join(f"{second}\t1\t{image}.png\n" for second, image in enumerate(IMAGES))
    stem = "sub-01/beh/sub-01_task-view"
    return {
        "task-view_physio.json": json.dumps(physio | {"PhysioType": "eyetrack"}),
        "task-view_physioevents.json": json.dumps(
            {"Columns": ["onset", "duration", "trial_type", "message"], "OnsetSource": "timestamp"}
        ),
        "task-view_events.json": json.dumps({"StimulusPresentation": {"ScreenResolution": screen}}),
        f"{stem}_recording-eye1_physio.tsv.gz": gzip.compress(samples.encode()),
        f"{stem}_recording-eye1_physioevents.tsv.gz": gzip.compress((fixations + messages).encode()),
        f"{stem}_events.tsv": f"onset\tduration\tstim_file\n{stimuli}{events}",
    }


@pytest.mark.parametrize(
    "extra_rows",
    [{}, {"events": "0.34\t0.1\tbeep.wav\n"}, {"messages": "1005\tn/a\tn/a\t!V TRIAL_VAR file ant.png\n"}],
)
def test_bids_images_come_from_stim_file_alone(load, extra_rows):
    assert_expected_fixations(load(make_bids(**extra_rows), images=IMAGES))


def test_bids_resolution_that_is_no_size(load):
    with pytest.raises(FixjaxError, match="ScreenResolution"):
        load(make_bids(screen="n/a"), images=IMAGES)


def test_start_and_end_outrank_a_constant_duration(load):
    table = EXPECTED.rename(columns={"onset": "start"}).assign(end=EXPECTED["onset"] + 280, duration=1000)
    assert_expected_fixations(load(table.to_csv(index=False), images=IMAGES))
