import itertools

import numpy as np
import pandas as pd
import pytest
import scipy.ndimage
import scipy.stats

import fixjax
from experiments import group_tests
from fixjax.cli import main
from fixjax.engine.run import Run
from fixjax.report.gaze import GazeReport
from fixjax.studies.gaze import GazeStudy
from fixjax.studies.groups import assign_groups
from fixjax.studies.label_permutations import LabelPermutations

SIZE, SIGMA = (96, 128), 8
IMAGES = {f"i{index}": np.zeros((*SIZE, 3), np.uint8) for index in range(12)}
AREA_COLUMNS = ["image", "area", "x", "y", "width", "height"]
LEFT_HALF = pd.DataFrame([("*", "left", 0, 0, 64, 96)], columns=AREA_COLUMNS)


def make_fixations(get_labels, *, viewer_count=8, image_count=2, effect=0, seed=0):
    """Returns a trial for each label that `get_labels(viewer, image)` gives. Group a's durations gain `effect` ms."""
    rng, rows = np.random.default_rng(seed), []
    for viewer, image in itertools.product(range(viewer_count), range(image_count)):
        for repeat, label in enumerate(get_labels(viewer, image)):
            for order in range(rng.integers(3, 8)):
                x, y = rng.integers(SIZE[::-1]) + 0.5
                duration = rng.integers(90, 390) + effect * (label == "a")
                rows.append((f"i{image}", f"v{viewer}", 2 * image + repeat, label, x, y, 900 * order, duration))
    return pd.DataFrame(rows, columns=["image", "viewer", "trial", "group", "x", "y", "onset", "duration"])


def split_3_and_5(viewer, image):
    return "ab"[viewer >= 3]


def split_4_and_4(viewer, image):
    return "ab"[viewer >= 4]


def make_study(fixations, areas=LEFT_HALF, *, name_pattern=None, **options):
    data = fixjax.load_images(IMAGES, fixations, sigma=SIGMA, name_pattern=name_pattern)
    data, groups = assign_groups(data, "group", **options)
    return GazeStudy(Run(), data, fixjax.load_areas(areas, data), groups, {})


def get_tests(study):
    return study.groups.set_index(["image", "metric"])


def get_text(study):
    """Returns the answer and the Methods."""
    report = GazeReport(study, {})
    return " ".join(report.answer()), " ".join(report.methods().sentences)


def average_dwell(table):
    dwell = table["duration"] * (table["x"] < 64)
    return (
        dwell.groupby([table[name] for name in ("group", "viewer", "trial")]).sum().groupby(["group", "viewer"]).mean()
    )


@pytest.mark.parametrize(
    ("get_labels", "design", "images"),
    [
        (split_3_and_5, None, ["", "i0"]),
        (lambda *_: "ab", "within", ["", "i1"]),
        (lambda _, image: "ab"[image], None, [""]),
    ],
)
def test_p_value_of_area_matches_scipy_exact_test(get_labels, design, images):
    table, is_paired = make_fixations(get_labels), get_labels is not split_3_and_5
    tests = get_tests(make_study(table, design=design, permutations=5000))

    def compute_t(first, second, axis):
        if is_paired:
            return abs(scipy.stats.ttest_rel(first, second, axis=axis).statistic)
        return abs(scipy.stats.ttest_ind(first, second, axis=axis, equal_var=False).statistic)

    for image in images:
        dwell = average_dwell(table[table["image"] == image] if image else table)
        expected = scipy.stats.permutation_test(
            (dwell["a"], dwell["b"]),
            compute_t,
            permutation_type="samples" if is_paired else "independent",
            alternative="greater",
        )
        assert tests.loc[(image, "dwell:left"), "value"] == pytest.approx(dwell["a"].mean() - dwell["b"].mean(), 1e-4)
        assert tests.loc[(image, "dwell:left"), "p_value"] == pytest.approx(expected.pvalue, abs=0.02)


def test_map_difference_matches_maps_blurred_by_scipy():
    table, maps = make_fixations(split_3_and_5), []
    for _, rows in table[table["image"] == "i0"].groupby("viewer"):
        counts = np.histogram2d(rows["y"], rows["x"], [np.arange(side + 1) for side in SIZE])[0]
        maps.append(scipy.ndimage.gaussian_filter(counts / len(rows), SIGMA).ravel())
    likeness = np.cov(maps) / np.var(maps, axis=1, ddof=1).mean()

    def compute_difference(first, second):
        within = [np.mean([likeness[pair] for pair in itertools.combinations(group, 2)]) for group in (first, second)]
        return np.mean(within) - likeness[np.ix_(first, second)].mean()

    expected = scipy.stats.permutation_test((np.arange(3), np.arange(3, 8)), compute_difference, alternative="greater")
    actual = get_tests(make_study(table, permutations=5000)).loc["i0", "map_difference"]
    assert actual["value"] == pytest.approx(expected.statistic, abs=1e-3)
    assert actual["p_value"] == pytest.approx(expected.pvalue, abs=0.02)


def test_label_permutations_preserve_group_sizes_and_lists():
    viewers, lists = np.arange(15), np.where(np.arange(15) < 3, 1, -1).astype(np.int8)
    permutations = LabelPermutations(
        np.repeat([0, 1], 15), np.tile(viewers, 2), np.r_[lists, -lists], 200, np.random.default_rng(0)
    )
    first, second = permutations.get_signs(viewers), permutations.get_signs(15 + viewers)
    assert first[0].tolist() == lists.tolist()
    assert set((first == 1).sum(1)) == {3}
    assert (second == -first).all()
    assert len(np.unique(first, axis=0)) > 150


def test_simulated_studies_differ_by_chance_unless_an_effect_is_planted():
    design = group_tests.DESIGNS["unequal"]
    null, planted = group_tests.measure_rates(design, 0, 40), group_tests.measure_rates(design, 0.7, 3)
    assert 0.005 < null["heat maps, one image"] < 0.12
    assert max(null.values()) < 0.16
    assert planted["whole trials"] == planted["areas"] == 1


def write_trial_files(table, directory):
    for (group, image, viewer), rows in table.groupby(["group", "image", "viewer"]):
        rows[["x", "y", "duration"]].to_csv(directory / f"{group}_{image}_{viewer}.csv", index=False)
    return "{group}_{image}_*"


def write_numbered_scanpaths(table, directory):
    table = table.assign(fix_index=table.groupby(["image", "viewer"]).cumcount())
    for (group, image), rows in table.groupby(["group", "image"]):
        rows[["fix_index", "x", "y", "duration"]].to_csv(directory / f"{group}_{image}.csv", index=False)
    return "{group}_{image}"


def write_blank_identifiers(table, directory):
    table.assign(viewer=table["viewer"].replace("v0", "")).to_csv(directory / "all.csv", index=False)


@pytest.mark.parametrize("write_files", [write_trial_files, write_numbered_scanpaths, write_blank_identifiers])
def test_study_without_viewer_ids_has_only_image_tests(write_files, tmp_path):
    table = make_fixations(split_4_and_4, effect=300)
    study = make_study(tmp_path, name_pattern=write_files(table, tmp_path))
    actual, expected = get_tests(study), get_tests(make_study(table))
    assert actual.loc["", ["p_value", "corrected_p_value"]].isna().all(axis=None)
    np.testing.assert_allclose(actual["value"], expected["value"].loc[actual.index], rtol=1e-4, atol=1e-5)
    assert actual.loc[("i0", "duration"), "p_value"] == pytest.approx(2 / 70, abs=0.015)
    answer, methods = get_text(study)
    assert "no test over the whole study" in answer and "in 16 trials, of an unknown number of viewers" in answer
    assert "do not identify the viewers" in methods


def test_file_names_identify_viewers_of_several_images(tmp_path):
    for viewer, rows in make_fixations(split_4_and_4).groupby("viewer"):
        rows.drop(columns="viewer").to_csv(tmp_path / f"{viewer}.csv", index=False)
    assert make_study(tmp_path).grouping.viewer_counts == {"a": 4, "b": 4}


def test_recordings_of_one_identifier_are_one_viewer():
    table = make_fixations(lambda viewer, image: 2 * split_4_and_4(viewer, image), effect=300)
    export = pd.DataFrame({
        "Participant name": table["viewer"],
        "Recording name": table["viewer"] + (table["trial"] % 2).astype(str),
        "Presented Stimulus name": table["image"],
        "Eye movement type": "Fixation",
        "Eye movement type index": table.index,
        "Gaze event duration": table["duration"],
        "Fixation point X (MCS norm)": table["x"] / SIZE[1],
        "Fixation point Y (MCS norm)": table["y"] / SIZE[0],
        "group": table["group"],
    })  # fmt: skip
    study = make_study(export)
    assert study.data.trials["viewer"].nunique() == 16
    assert study.grouping.viewer_counts == {"a": 4, "b": 4}
    assert get_tests(study).loc[("", "duration"), "p_value"] == pytest.approx(2 / 70, abs=0.015)


def test_restarting_ids_need_a_design():
    unique = make_fixations(split_4_and_4, effect=300)
    restarting = unique.assign(
        viewer=unique["viewer"].str[1].astype(int) % 4, trial=unique["trial"] + 100 * (unique["group"] == "b")
    )
    with pytest.raises(fixjax.FixjaxError, match=r"viewer '0' appears in both 'a' and 'b' on image 'i0'.*`design="):
        make_study(restarting)
    between, within = (make_study(restarting, design=design) for design in ("between", "within"))
    assert get_tests(between).loc[("", "duration"), "p_value"] == pytest.approx(2 / 70, abs=0.015)
    assert get_tests(within).loc[("", "duration"), "p_value"] == pytest.approx(2 / 16, abs=0.03)
    assert between.viewers["viewer"].tolist() == [f"{viewer} ({group})" for viewer in range(4) for group in "ab"]
    assert (
        between.viewers["fixations"].tolist()
        == unique["viewer"].value_counts()[[f"v{i}" for i in (0, 4, 1, 5, 2, 6, 3, 7)]].tolist()
    )
    np.testing.assert_array_equal(
        between.data.pictures[0].fixations, between.fixations.query("image == 'i0'")[["x", "y"]]
    )
    assert len(np.unique(between.data.pictures[0].viewers)) == 8
    for study, design in ((between, "between"), (within, "within")):
        assert all(f"The design is {design} viewers" in text for text in get_text(study))


@pytest.mark.parametrize(
    ("get_labels", "image_count"),
    [
        (lambda viewer, image: "ab"[image % 2 ^ (viewer == image == 0)], 8),
        (lambda _, image: ["a", "b", "ab"][image // 4], 9),
    ],
)
def test_groups_that_share_few_images_are_compared_as_kinds(get_labels, image_count):
    table = make_fixations(get_labels, image_count=image_count, effect=200)
    study = make_study(table)
    means = table.groupby(["group", "viewer", "image"])["duration"].mean().groupby(["group", "viewer"]).mean()
    actual = get_tests(study).loc["", "duration"]
    assert actual["value"] == pytest.approx(means["a"].mean() - means["b"].mean(), 1e-5)
    assert actual["corrected_p_value"] < 0.05
    assert all("apart from 1, and are compared as kinds of image" in text for text in get_text(study))


def test_groups_that_share_half_of_the_images_stop():
    table = make_fixations(
        lambda viewer, image: split_4_and_4(viewer, image) * (image < 2 or viewer < 4), image_count=4
    )
    with pytest.raises(fixjax.FixjaxError, match=r"both saw 2 .* only 'a' saw 2 \('i2', 'i3'\).* 16 of 24 trials"):
        make_study(table)


def test_trials_on_an_unshared_image_are_counted():
    table = make_fixations(
        lambda viewer, image: split_4_and_4(viewer, image) * (image < 5 or viewer < 4), image_count=6
    )
    assert all("leaves out 4 trials on images that only one" in text for text in get_text(make_study(table)))


@pytest.mark.parametrize("missing", ["", "NA", "NaN", ".", "n/a"])
def test_missing_labels_are_no_group_and_spellings_are_merged(missing):
    labels = ["old", "old", "Old", " OLD ", "young", "young", "Young", missing]
    table = make_fixations(lambda viewer, _: [labels[viewer]])
    study = make_study(table)
    tidy = table.assign(group=table["group"].str.strip().str.lower())
    expected = make_study(tidy[tidy["viewer"] != "v7"])
    pd.testing.assert_frame_equal(get_tests(study).loc[""], get_tests(expected).loc[""])
    assert all("leave out 2 trials with no group" in text for text in get_text(study))
    assert study.data.where("group=old").trials["viewer"].nunique() == 4
    assert study.data.where("group!=NA").trials["viewer"].nunique() == 7


def test_correction_finds_an_effect_among_hundreds_of_tests():
    table = make_fixations(lambda viewer, _: "abc"[viewer % 3], viewer_count=45, image_count=1)
    table.loc[(table["group"] == "a") & (table["onset"] < 2000), ["x", "y"]] = 5.5
    areas = [("*", f"{x},{y}", x, y, 32, 24) for x in range(0, 128, 32) for y in range(0, 96, 24)]
    tests = make_study(table, pd.DataFrame(areas, columns=AREA_COLUMNS)).groups.query("image == ''")
    assert len(tests) > 200
    dwell = tests[tests["metric"] == "dwell:0,0"].set_index(["first", "second"])["corrected_p_value"]
    assert dwell["a", "b"] == dwell["a", "c"] == 1 / 1001
    assert dwell["b", "c"] > 0.5
    assert not (tests["corrected_p_value"] < tests["p_value"]).any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "viewer"}, "2 to 6 groups, and the column 'viewer' has 8"),
        ({"by": "age"}, "names the column 'age'"),
        ({"by": "group", "permutations": 10**9}, "from 100 to 20,000"),
        ({"by": "group", "design": "paired"}, "within or between, not 'paired'"),
        ({"by": "group", "design": "within"}, "each of the 8 identifiers is in one"),
        ({"design": "within"}, "add `by`"),
    ],
)
def test_gaze_rejects_invalid_group_options(options, message):
    with pytest.raises(fixjax.FixjaxError, match=message):
        fixjax.gaze(fixjax.load_images(IMAGES, make_fixations(split_3_and_5)), **options)


@pytest.mark.parametrize("run_study", [fixjax.evaluate, fixjax.compare])
def test_scored_studies_stop_on_an_ambiguous_design(run_study):
    data = fixjax.load_images(IMAGES, make_fixations(lambda *_: "ab"))
    with pytest.raises(fixjax.FixjaxError, match="design="):
        run_study(data, "center" if run_study is fixjax.evaluate else "harris", by="group")


def test_first_is_rejected_if_it_truncates_the_second_condition():
    with pytest.raises(fixjax.FixjaxError, match="`first` counts over all"):
        fixjax.gaze(fixjax.load_images(IMAGES, make_fixations(lambda *_: "ab"), first=5), by="group")


@pytest.mark.parametrize(
    ("boxes", "expected"),
    [
        ({"large": (0, 0, 100, 96), "small": (100, 0, 28, 48)}, "“small” drew the most for its size: 40% of"),
        ({"large": (0, 0, 100, 96), "empty": (100, 48, 28, 48)}, "No area drew more than its size would give."),
    ],
)
def test_answer_ranks_areas_relative_to_their_size(boxes, expected):
    table = make_fixations(split_4_and_4).groupby(["image", "viewer"]).head(1).loc[lambda rows: rows.index.repeat(5)]
    table = table.assign(x=np.tile([10, 30, 50, 110, 120], 16), y=20, onset=np.tile(np.arange(5) * 900, 16))
    areas = pd.DataFrame([("*", name, *box) for name, box in boxes.items()], columns=AREA_COLUMNS)
    assert expected in get_text(make_study(table, areas))[0]


def test_design_flag_is_named_in_the_error(study, capsys):
    images, fixations = study
    table = pd.read_csv(fixations)
    pd.concat([table.assign(group=group, trial=trial) for trial, group in enumerate("ab")]).to_csv(
        fixations, index=False
    )
    command = ["gaze", f"--images={images}", f"--fixations={fixations}", "--by=group", f"--out={images.parent / 'out'}"]
    assert main(command) == 1
    assert "add --design=within if" in capsys.readouterr().err
    assert main([*command, "--design=between", "--permutations=100"]) == 0
    assert "8 viewers made" in " ".join(capsys.readouterr().out.split())
