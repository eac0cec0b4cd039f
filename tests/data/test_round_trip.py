"""A simulated study, written in any layout, unit and coordinate system, is read back as itself or rejected."""

import gzip
import itertools
import json

import numpy as np
import pandas as pd
import pytest

from fixjax.data import load_images
from fixjax.errors import FixjaxError

SIZE, SCREEN = np.array([640, 480]), np.array([1280, 1024])
IMAGES = {name: np.broadcast_to(np.uint8(0), SIZE[::-1]) for name in ("barn", "lake", "pier")}
CORNER = (SCREEN - SIZE) // 2
INTERVAL, TRIAL_PERIOD, PRESENTATION_MS = 10, 5000, 3000
COLUMNS = ["image", "viewer", "x", "y", "onset", "duration"]


def simulate_session(rng, viewer):
    """Returns fixations on a session's clock. The first of each trial straddles the onset, and the last the offset."""
    rows = []
    for trial, image in enumerate(rng.permutation(list(IMAGES))):
        start = 10_000 + TRIAL_PERIOD * trial
        time = start - INTERVAL * rng.integers(3, 12)
        while time < start + PRESENTATION_MS:
            duration = INTERVAL * rng.integers(15, 45)
            rows.append((viewer, trial, image, start, time, duration, *(rng.beta(3, 3, 2) * SIZE).round()))
            time += duration + 3 * INTERVAL
    return pd.DataFrame(rows, columns=["viewer", "trial", "image", "start", "time", "duration", "x", "y"])


def simulate_study(seed):
    """Returns the sessions by viewer, and the expected table, in which fixations are cut to their presentations."""
    rng = np.random.default_rng(seed)
    sessions = {viewer: simulate_session(rng, viewer) for viewer in ("p1", "p2", "p3")}
    table = pd.concat(sessions.values())
    onset = (table["time"] - table["start"]).clip(lower=0)
    end = (table["time"] + table["duration"] - table["start"]).clip(upper=PRESENTATION_MS)
    expected = table.assign(onset=onset, duration=end - onset).sort_values(["image", "viewer"], kind="stable")
    return sessions, expected.reset_index(drop=True)


def make_samples(session):
    """Returns a row for every sample, with its fixation's columns if it is in one, and the image that was shown."""
    times = np.arange(9000, 10_000 + TRIAL_PERIOD * len(IMAGES), INTERVAL)
    index = np.searchsorted(session["time"], times, "right") - 1
    is_inside = (index >= 0) & (times < (session["time"] + session["duration"]).to_numpy()[index])
    samples = session[["duration", "x", "y"]].reindex(np.where(is_inside, index, -1))
    trial, elapsed = np.divmod(times - 10_000, TRIAL_PERIOD)
    images = session.groupby("trial")["image"].first().reindex(trial).to_numpy()
    shown = np.where((elapsed < PRESENTATION_MS) & (trial >= 0), images, "")
    event = np.where(is_inside, "Fixation", "Saccade")
    return samples.assign(time=times, index=np.where(is_inside, index, np.nan), event=event, shown=shown).reset_index(
        drop=True
    )


def list_presentations(session):
    return session.groupby("trial")[["image", "start"]].first().itertuples()


def write_asc(session, path):
    events = [(0, "MSG\t0 DISPLAY_COORDS 0 0 1279 1023"), (1, "START\t1 \tLEFT\tEVENTS")]
    for trial, image, start in list_presentations(session):
        events += [
            (start - 500, f"MSG\t{start - 500} TRIALID {trial}"),
            (start + 7, f"MSG\t{start + 7} 7 !V IMGLOAD CENTER {image}.png 640 512"),
            (start + PRESENTATION_MS, f"MSG\t{start + PRESENTATION_MS} !V CLEAR 0 0 0"),
        ]
    for row in session.itertuples():
        x, y, end = row.x + CORNER[0], row.y + CORNER[1], row.time + row.duration
        events.append((end, f"EFIX L {row.time}\t{end - 1}\t{row.duration}\t{x}\t{y}\t900"))
    path.with_suffix(".asc").write_text("\n".join(line for _, line in sorted(events)))


def write_smi_events(session, path):
    lines = [
        "Calibration Area:\t1280\t1024",
        "Event Type\tTrial\tNumber\tStart\tEnd\tDuration\tLocation X\tLocation Y\tDispersion X",
    ]
    for _, image, start in list_presentations(session):
        lines.append(f"UserEvent\t1\t1\t{1000 * start}\t# Message: {image}.png")
        lines.append(f"UserEvent\t1\t1\t{1000 * (start + PRESENTATION_MS)}\t# Message: blank screen")
    for row in session.itertuples():
        x, y = CORNER + np.array([row.x, row.y])
        lines.append(f"Fixation L\t1\t1\t{1000 * row.time}\t0\t{1000 * row.duration}\t{x}\t{y}\t5")
    path.with_suffix(".txt").write_text("\n".join(lines))


def write_studio_2(session, path):
    names = {
        "time": "Timestamp",
        "duration": "FixationDuration",
        "x": "MappedFixationPointX",
        "y": "MappedFixationPointY",
    }
    table = session[list(names)].rename(columns=names).to_csv(sep="\t", index_label="FixationIndex")
    path.with_name(f"{path.name}-Fixation-Data.tsv").write_text(f"Subject: {path.name}\n{table}")
    lines = ["Timestamp\tEvent\tDescriptor"]
    for _, image, start in list_presentations(session):
        lines += [f"{start}\tImageStart\t{image}.png", f"{start + PRESENTATION_MS}\tImageEnd\t{image}.png"]
    path.with_name(f"{path.name}-Event-Data.tsv").write_text("\n".join(lines))


def write_pro_lab(session, path):
    samples = make_samples(session)
    pd.DataFrame({
        "Recording timestamp": 1000 * samples["time"],
        "Participant name": path.name,
        "Presented Media name": samples["shown"],
        "Eye movement type": samples["event"],
        "Eye movement type index": samples["index"],
        "Gaze event duration": samples["duration"],
        "Fixation point X (MCSnorm)": samples["x"] / SIZE[0],
        "Fixation point Y (MCSnorm)": samples["y"] / SIZE[1],
    }).to_csv(path.with_suffix(".tsv"), sep="\t", index=False)  # fmt: skip


def write_studio_3_without_index(session, path):
    names = {
        "time": "RecordingTimestamp",
        "shown": "MediaName",
        "x": "FixationPointX (MCSpx)",
        "y": "FixationPointY (MCSpx)",
    }
    make_samples(session)[list(names)].rename(columns=names).to_csv(path.with_suffix(".tsv"), sep="\t", index=False)


def write_labeled_samples(session, path):
    """The messages are all at the end of the file, so only their timestamps place them."""
    messages = [
        (time, f"IMAGE {image}.png {state}")
        for _, image, start in list_presentations(session)
        for time, state in ((start, "ON"), (start + PRESENTATION_MS, "OFF"))
    ]
    table = pd.concat(
        [make_samples(session)[["time", "x", "y", "event"]], pd.DataFrame(messages, columns=["time", "note"])]
    )
    table.assign(time=table["time"] / 1000).to_csv(path.with_suffix(".csv"), index=False)


def write_bids(session, path):
    directory = path.parent / f"sub-{path.name}/beh"
    directory.mkdir(parents=True)
    prefix = f"sub-{path.name}_task-look"
    sidecars = {
        "physio": {
            "Columns": ["timestamp", "x_coordinate", "y_coordinate"],
            "PhysioType": "eyetrack",
            "SamplingFrequency": 100,
            "StartTime": -1,
        },
        "physioevents": {"Columns": ["onset", "duration", "trial_type"], "OnsetSource": "timestamp"},
        "events": {"StimulusPresentation": {"ScreenResolution": SCREEN.tolist(), "ScreenOrigin": ["top", "left"]}},
    }
    for suffix, metadata in sidecars.items():
        (path.parent / f"task-look_{suffix}.json").write_text(json.dumps(metadata))
    samples = make_samples(session)[["time", "x", "y"]] + [0, *CORNER]
    for suffix, table in (("physio", samples), ("physioevents", session[["time", "duration"]].assign(type="fixation"))):
        text = table.to_csv(sep="\t", header=False, index=False, na_rep="n/a")
        (directory / f"{prefix}_recording-eye1_{suffix}.tsv.gz").write_bytes(gzip.compress(text.encode()))
    lines = [
        f"{start / 1000 - 10}\t{PRESENTATION_MS / 1000}\t{image}.png" for _, image, start in list_presentations(session)
    ]
    (directory / f"{prefix}_events.tsv").write_text("\n".join(["onset\tduration\tstim_file", *lines]))


def assert_reads_as(data, expected, columns=COLUMNS):
    pd.testing.assert_frame_equal(data.fixations[columns], expected[columns], check_dtype=False, atol=1e-3)
    for record in data.interpretations:
        assert record.row_count == record.fixation_row_count + record.skipped_rows.total()


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    "write_session",
    [
        write_asc,
        write_smi_events,
        write_studio_2,
        write_pro_lab,
        write_studio_3_without_index,
        write_labeled_samples,
        write_bids,
    ],
)
def test_straddling_fixations_are_cut_alike_in_every_layout(tmp_path, write_session, seed):
    sessions, expected = simulate_study(seed)
    for viewer, session in sessions.items():
        write_session(session, tmp_path / viewer)
    assert_reads_as(load_images(IMAGES, tmp_path), expected)


def test_trials_with_times_give_presentations():
    sessions, expected = simulate_study(0)
    table = pd.concat(sessions.values())
    schedule = table.groupby(["viewer", "image"], as_index=False)["start"].first().assign(duration=PRESENTATION_MS)
    recordings = table[["viewer", "time", "duration", "x", "y"]]
    assert_reads_as(load_images(IMAGES, recordings, trials=schedule), expected)
    with pytest.raises(FixjaxError, match="only 0 of the 9 presentations"):
        load_images(IMAGES, recordings, trials=schedule.assign(start=schedule["start"] + 10**6))


COORDINATE_SYSTEMS = {
    "image": (lambda xy: xy, {}),
    "screen": (lambda xy: xy + CORNER, {"screen": (1280, 1024)}),
    "fitted": (lambda xy: 2 * xy + (0, 32), {"screen": (1280, 1024), "fit": True}),
    "stretched": (lambda xy: xy * (3, 2.25), {"place": (0, 0, 1920, 1080)}),
    "fraction": (lambda xy: xy / SIZE, {"coordinates": "picture_fraction"}),
    "percent": (lambda xy: 100 * xy / SIZE, {"coordinates": "picture_percent"}),
    "centered": (lambda xy: (xy - SIZE / 2) * (1, -1), {"place": (-320, 240, 640, -480)}),
}
TIME_COLUMNS = (("onset", "duration"), ("start", "end"), ("start", "duration"), ("time", "dur"))


@pytest.mark.parametrize("system", COORDINATE_SYSTEMS)
def test_plain_table_is_read_exactly_or_rejected(system):
    (convert, options), (_, expected) = COORDINATE_SYSTEMS[system], simulate_study(1)
    for (unit, scale), (first, second) in itertools.product({"ms": 1, "s": 1e-3, "us": 1e3}.items(), TIME_COLUMNS):
        table = expected[["image", "viewer"]].copy()
        table[["x", "y"]] = convert(expected[["x", "y"]].to_numpy())
        table[first] = scale * expected["onset"]
        table[second] = scale * (expected["duration"] + (second == "end") * expected["onset"])
        assert_reads_as(load_images(IMAGES, table, **options), expected)
        assert_reads_as(load_images(IMAGES, table, time_unit=unit, rows="fixations", **options), expected)
    if options:
        with pytest.raises(FixjaxError):
            load_images(IMAGES, table)


@pytest.mark.parametrize("frame_ms", [1000 / 60, 1000 / 30, 20, 100])
def test_durations_in_frames_are_rejected(frame_ms):
    _, expected = simulate_study(0)
    table = expected[["image", "viewer", "x", "y"]].assign(duration=(expected["duration"] / frame_ms).round())
    with pytest.raises(FixjaxError, match=r"median duration by column 'duration' is .*`time_unit="):
        load_images(IMAGES, table)
