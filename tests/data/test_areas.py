import csv
import io
import itertools
import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from matplotlib.path import Path
from PIL import Image

import fixjax
from fixjax.cli import main
from fixjax.report.gaze_pictures import with_outlines

HEADER = "image,area,x,y,width,height\n"
IMAGES = {"cat": np.zeros((100, 200, 3), np.uint8), "dog": np.zeros((80, 80, 3), np.uint8)}
TRIANGLE = [(10, 20), (40, 20), (40, 60)]
VIA_RECT = {"name": "rect", "x": 10.5, "y": 20, "width": 30, "height": 40}


@pytest.fixture
def load(tmp_path):
    def write_and_load(contents, file_name=None, images=IMAGES, **options):
        is_json = isinstance(contents, dict)
        path = tmp_path / (file_name or ("areas.json" if is_json else "areas.csv"))
        path.write_text(json.dumps(contents) if is_json else contents, encoding="utf-8")
        return fixjax.load_areas(path, fixjax.load_images(images, **options))

    return write_and_load


def get_bounds(areas):
    return {(image, area.name): area.shape.bounds for image, entries in areas.by_picture.items() for area in entries}


def make_labelme(*shapes, **fields):
    keys = ("label", "shape_type", "points")
    return {"imagePath": "..\\cat.png", "shapes": [dict(zip(keys, shape, strict=True)) for shape in shapes], **fields}


def make_coco(size=(100, 200), **annotation):
    return {
        "images": [{"id": 7, "file_name": "cat.png", "width": size[1], "height": size[0]}],
        "categories": [{"id": 2, "name": "=ear"}],
        "annotations": [{"image_id": 7, "category_id": 2, **annotation}],
    }


def make_via(shape, attributes=None):
    region = {"shape_attributes": shape, "region_attributes": {"part": "=ear"} if attributes is None else attributes}
    return {"cat.png12": {"filename": "cat.png", "regions": [region]}}


def make_via_csv():
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([
        ("#filename", "file_size", "region_shape_attributes", "region_attributes"),
        ("dog.png", 5, "{}", "{}"),
        ("cat.png", 12, json.dumps(VIA_RECT), '{"part":"=ear"}'),
    ])  # fmt: skip
    return text.getvalue()


def make_tobii(*keyframes, name="ear", start="00:00:00.000", active=True):
    lines = [f"AOI name: {name}", "", f"Number of Keyframes: {len(keyframes)}", "Number of Vertices: 3", ""]
    for vertices in keyframes:
        lines += [f"Keyframe timestamp = {start}", f"Active: {active}", "", "X\tY", ""]
        lines += [f"{x}\t{y}" for x, y in vertices]
    return "\n".join([*lines, "", ""])


def make_fixations(x=100, y=50):
    return pd.DataFrame({"image": "cat", "viewer": "v", "x": [x, x + 9], "y": y, "onset": [0, 900], "duration": 250})


def encode_run_lengths(mask):
    lengths = [len(list(run)) for _, run in itertools.groupby([False, *mask.T.ravel()])]
    lengths[0] -= 1
    return lengths


def compress_counts(counts):
    characters = []
    for index, count in enumerate(counts):
        value = count - counts[index - 2] if index > 2 else count
        while not -16 <= value < 16:
            value, digit = divmod(value, 32)
            characters.append(chr(80 + digit))
        characters.append(chr(48 + value % 32))
    return "".join(characters)


def save_mask(root, pixels, name="cat.png/ear.png"):
    path = root / "masks" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)
    return root / "masks"


def make_ring_mask():
    """Returns a mask for `cat` with a hole, an island in the hole, and a separate part."""
    mask = np.zeros((100, 200), bool)
    mask[10:90, 10:110] = True
    mask[30:70, 30:90] = False
    mask[45:55, 50:70] = True
    mask[:, 180:] = True
    return mask


def rasterize_area(area, shape):
    return area.holds(np.indices(shape).reshape(2, -1).T[:, ::-1]).reshape(shape)


@pytest.mark.parametrize(
    "contents",
    [
        HEADER + "cat,=ear,10.5,20,30,40",
        'My areas\n\nHeight;Width;Y;X (px);Area;IMAGE\n40;30;20;10,5;"\'=ear";CAT.PNG\n;;;;;\n',
        make_labelme(("=ear", "rectangle", [[40.5, 60], [10.5, 20]]), imageWidth=200, imageHeight=100),
        make_labelme(("=ear", None, [[10.5, 20], [40.5, 20], [40.5, 60], [10.5, 60]])),
        make_coco(bbox=[10.5, 20, 30, 40]),
        make_coco(bbox=[10.5, 20, 30, 40], segmentation=[[]], image_id="7"),
        make_coco(bbox=[5.5, 25, 40, 30], segmentation=[], attributes={"rotation": 90.0}),
        make_coco(bbox=[0, 0, 9, 9], segmentation=[[10.5, 20, 40.5, 20, 40.5, 60, 10.5, 60]]),
        make_coco(segmentation=[10.5, 20, 40.5, 20, 40.5, 60, 10.5, 60]),
        make_coco(segmentation=[[10.5, 20], [40.5, 20], [40.5, 60], [10.5, 60]]),
        make_via(VIA_RECT),
        make_via(VIA_RECT, {"Name": "=ear", "quality": "good"}),
        make_via(VIA_RECT, {"part": {"=ear": True, "eye": False}, "comment": ""}),
        make_via({"name": "polygon", "all_points_x": [10.5, 40.5, 40.5], "all_points_y": [20, 20, 60]}),
        {"_via_settings": {}, "_via_img_metadata": make_via(VIA_RECT)},
        make_via_csv(),
    ],
)
def test_load_areas_formats_agree(load, contents):
    assert get_bounds(load(contents)) == {("cat", "=ear"): (10.5, 20, 40.5, 60)}


def test_load_areas_accepts_data_frame():
    frame = pd.DataFrame([("dog", 7, 1, 2, 3, 4)], columns=HEADER.strip().split(","))
    assert get_bounds(fixjax.load_areas(frame, fixjax.load_images(IMAGES))) == {("dog", "7"): (1, 2, 4, 6)}


def test_load_areas_merges_by_name_and_clips(load):
    areas = load(HEADER + "*,top,0,0,5000,10\ndog,eyes,10,30,10,10\ndog,eyes,15,30,10,10\ncow,nose,0,0,9,9")
    assert [(area.name, area.shape.area) for area in areas.by_picture["dog"]] == [("top", 800), ("eyes", 150)]
    assert get_bounds(areas)["cat", "top"] == (0, 0, 200, 10)
    assert "'cow'" in areas.notes[1]
    assert repr(areas) == "<Areas: 3 on 2 images>"


def test_load_areas_requires_a_tenth_on_the_image(load):
    assert get_bounds(load(HEADER + "cat,a,190,10,100,20")) == {("cat", "a"): (190, 10, 200, 30)}
    with pytest.raises(fixjax.FixjaxError, match=r"lies 91\.0% off cat"):
        load(HEADER + "cat,a,191,10,100,20")


def test_load_areas_keeps_similarly_named_stimuli_apart(load):
    areas = load(HEADER + "cat.png,face,10,10,50,50\nmirrored/cat.png,face,140,10,50,50")
    assert get_bounds(areas) == {("cat", "face"): (10, 10, 60, 60)}
    assert "'mirrored/cat.png'" in areas.notes[1]
    coco = make_coco(bbox=[140, 10, 50, 50], image_id=8)
    coco["images"].append({"id": 8, "file_name": "mirrored/cat.png"})
    with pytest.raises(fixjax.FixjaxError, match=r"has areas on 'mirrored/cat\.png'"):
        load(coco)


def test_load_areas_reads_directory_without_taking_images_for_masks(tmp_path):
    (tmp_path / "cat.ias").write_text("RECTANGLE 1 1 2 11 12 ear")
    (tmp_path / "dog.png.txt").write_text(make_tobii(TRIANGLE))
    (tmp_path / "labels.txt").write_text("ear")
    Image.fromarray(IMAGES["cat"]).save(tmp_path / "cat.png")
    areas = fixjax.load_areas(tmp_path, fixjax.load_images(IMAGES))
    assert get_bounds(areas) == {("cat", "ear"): (1, 2, 11, 12), ("dog", "ear"): (10, 20, 40, 60)}


@pytest.mark.parametrize(
    "contents",
    [make_labelme(("a", "circle", [[50, 50], [62, 66]])), make_via({"name": "circle", "cx": 50, "cy": 50, "r": 20})],
)
def test_circle_has_its_area(load, contents):
    (area,) = load(contents).by_picture["cat"]
    assert area.shape.area == pytest.approx(np.pi * 20**2, rel=0.005)


@pytest.mark.parametrize(
    "contents",
    [
        make_coco(bbox=[60, 45, 80, 10], attributes={"rotation": 45}),
        make_via({"name": "ellipse", "cx": 100, "cy": 50, "rx": 40, "ry": 5, "theta": np.pi / 4}),
    ],
)
def test_rotation_is_clockwise_about_the_center(load, contents):
    (area,) = load(contents).by_picture["cat"]
    assert area.holds([(120, 70), (80, 30), (120, 30), (130, 50)]).tolist() == [True, True, False, False]


def test_holds_assigns_shared_edge_to_one_area(load):
    left, right = load(HEADER + "cat,left,0,0,50,100\ncat,right,50,0,150,100").by_picture["cat"]
    xy = np.array([(0, 0), (49.99, 5), (50, 5), (np.nextafter(200, 0), 99)])
    assert (left.holds(xy).tolist(), right.holds(xy).tolist()) == ([1, 1, 0, 0], [0, 0, 1, 1])


@pytest.mark.parametrize(("seed", "scale"), [(0, 1), (1, 1), (2, 0.5)])
def test_share_of_sums_the_pixels_inside(load, seed, scale):
    rng = np.random.default_rng(seed)
    points = 50 + rng.uniform(10, 70, 12) * np.exp(1j * np.linspace(0, 2 * np.pi, 12, endpoint=False))
    vertices = np.column_stack([points.real + 50, points.imag + 50])
    (area,) = load(make_labelme(("star", "polygon", vertices.tolist())), max_side=int(200 * scale)).by_picture["cat"]
    values = rng.random((int(100 * scale), int(200 * scale)))
    centers = (np.argwhere(values >= 0)[:, ::-1] + 0.5) / scale
    inside = Path(vertices).contains_points(centers)
    assert area.share_of(values, (scale, scale)) == pytest.approx(values.ravel()[inside].sum() / values.sum(), rel=2e-3)
    assert (area.holds(centers) != inside).mean() < 1e-3


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("image,area,x,y,width\ncat,a,1,1,5", "no column 'height'"),
        ("a,b\n1,2", "not an areas file"),
        (HEADER, "holds no areas"),
        (HEADER + "cat,a,1,1,5,5\ncat,b,900,10,50,50", "line 3: the area 'b' lies off cat, which is 200x100"),
        (HEADER + "cat,a,0.1,0.1,0.5,0.5", "no more than a pixel"),
        (HEADER + "cat,a,left,1,5,5", "line 2 has 'left' as its x"),
        (HEADER + "cat,a,9,9,-5,5", "width, which must be a number of pixels above 0"),
        (HEADER + ",a,1,1,5,5", "does not name its image"),
        (HEADER + "cow,a,1,1,5,5", "has areas on 'cow', but the images are 'cat', 'dog'"),
        (HEADER + "x/cat,a,1,1,5,5\ny/cat,a,1,1,5,5", "areas.csv names several stimuli"),
        (make_labelme(("a", "point", [[1, 1]])), "has a point for 'a'"),
        (make_labelme(("a", "polygon", [[1, 1], [5, 5]])), "three or more corners"),
        (make_labelme(("a", "rectangle", [[1, 1], [5, 5]]), imageWidth=400, imageHeight=200), "an image of 400x200"),
        (make_coco(segmentation={"counts": "abc"}), "run-length mask with invalid counts"),
        (make_coco(segmentation={"counts": [5, 5]}), "do not add up to 200x100"),
        (make_coco(segmentation={"counts": [20_000]}), "only empty masks"),
        (make_coco(segmentation={"counts": [0, 10**18], "size": [10**9, 10**9]}), "drawn on an image of"),
        (make_coco(bbox=[1, 1, 9, 9, 0.5]), "a bbox of 4 numbers"),
        (
            make_coco(bbox=[1, 1, 8, 4], segmentation=[[1, 1, 9, 1, 9, 5, 1, 5]], attributes={"rotation": 30}),
            "axis-aligned segmentation",
        ),
        (make_coco(), "'bbox' is missing"),
        (make_via({"name": "polyline"}), "region 1 of cat.png is a polyline"),
        (make_via(VIA_RECT, {"part": "ear", "side": "left"}), "the region attributes 'part', 'side'"),
        ({"regions": []}, "neither LabelMe's shapes nor COCO's"),
    ],
)
def test_load_areas_names_the_cause_of_an_error(load, contents, message):
    with pytest.raises(fixjax.FixjaxError, match=message):
        load(contents)


def test_ias_shapes_and_labels(load):
    lines = [
        "type\tid\tleft\ttop\tright\tbottom\tlabel\tline",
        "0 RECTANGLE\t1\t10\t20\t40\t60\tthe\t1",
        "# RECTANGLE in a comment",
        "RECTANGLE 2 40.5 20 70 60 the",
        "ellipse 3 100 10 140 30 left eye",
        "FREEHAND 4 10,70 50, 70 30,90",
    ]
    areas = load("\n".join(lines), "cat.ias")
    assert get_bounds(areas) == {
        ("cat", "the (1)"): (10, 20, 40, 60),
        ("cat", "the (2)"): (40.5, 20, 70, 60),
        ("cat", "left eye"): (100, 10, 140, 30),
        ("cat", "4"): (10, 70, 50, 90),
    }
    sizes = [area.shape.area for area in areas.by_picture["cat"][2:]]
    assert sizes == pytest.approx([np.pi * 20 * 10, 400], rel=1e-3)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, (110, 60, 200, 100)),
        ({"screen": (400, 200)}, (10, 10, 100, 50)),
        ({"screen": (400, 200), "fit": True}, (55, 30, 100, 50)),
        ({"place": (100, 20)}, (10, 40, 100, 80)),
    ],
)
def test_ias_follows_the_placement_of_the_fixations(load, options, expected):
    areas = load("RECTANGLE 1 110 60 200 100 a", "cat.ias", fixations=make_fixations(150, 80), **options)
    assert get_bounds(areas) == {("cat", "a"): expected}


def test_ias_follows_imgload_unless_the_image_moved(load, tmp_path):
    recording = tmp_path / "v.asc"
    trial = (
        "MSG\t10 TRIALID {0}\nSTART\t10 \tRIGHT\tSAMPLES\tEVENTS\nMSG\t11 !V IMGLOAD TOP_LEFT cat.png {0} 20\n"
        "EFIX R   20\t300\t282\t150.0\t80.0\t900\nEND\t400\n"
    )
    recording.write_text("MSG\t1 DISPLAY_COORDS 0 0 399 199\n" + trial.format(100))
    contents = "RECTANGLE 1 110 60 200 100 a"
    assert get_bounds(load(contents, "cat.ias", fixations=recording)) == {("cat", "a"): (10, 40, 100, 80)}
    recording.write_text(recording.read_text() + trial.format(120))
    with pytest.raises(fixjax.FixjaxError, match="is in screen pixels, but cat was at 2 different positions"):
        load(contents, "cat.ias", fixations=recording)
    with pytest.raises(fixjax.FixjaxError, match="only together with `fixations`"):
        load(contents, "cat.ias", screen=(400, 200))
    areas = load(contents, "cat.ias", fixations=recording, place=(100, 20, 200, 100))
    assert get_bounds(areas) == {("cat", "a"): (10, 40, 100, 80)}


def test_ias_accepts_interval_that_includes_all_fixations(load):
    areas = load("0 -1000 RECTANGLE 1 1 2 11 12 a", "cat.ias", fixations=make_fixations())
    assert get_bounds(areas) == {("cat", "a"): (1, 2, 11, 12)}


def test_tobii_export_with_preamble_decimal_commas_and_equal_keyframes(load):
    contents = "Project: pets\n\n" + make_tobii(TRIANGLE, TRIANGLE) + make_tobii([("1,5", 2), (9, 2), (9, 8)], name="b")
    assert get_bounds(load(contents, "cat.txt")) == {("cat", "ear"): (10, 20, 40, 60), ("cat", "b"): (1.5, 2, 9, 8)}


@pytest.mark.parametrize(
    ("file_name", "contents", "options", "message"),
    [
        ("cat.ias", "0 -40 RECTANGLE 1 1 1 9 9\n-40 -80 RECTANGLE 1 2 2 9 9", {}, "line 2 has other times"),
        ("cat.ias", "0 -500 RECTANGLE 1 1 1 9 9", {}, "active only from 0 to 500 ms"),
        ("cat.ias", "RECTANGLE 1 1 1 9", {}, "line 1 is .*expected RECTANGLE"),
        ("cat.ias", "RECTANGLE 1 1 1 9 9\nTRIANGLE 2 1 1 9 9", {}, "line 2 is .*expected RECTANGLE"),
        ("cat.txt", make_tobii(TRIANGLE, [(0, 0), *TRIANGLE[1:]]), {}, "changes between keyframes"),
        ("cat.txt", make_tobii(TRIANGLE, active=False), {}, "inactive at a keyframe"),
        ("cat.txt", make_tobii(TRIANGLE, start="00:00:01.500"), {}, "active only from 1500"),
        ("cat.txt", make_tobii(TRIANGLE[:2]), {}, "states 3 vertices, but has 2"),
        ("cat.txt", make_tobii(TRIANGLE), {"scale": 2}, "cat was scaled on the screen"),
    ],
)
def test_tracker_formats_reject_what_cannot_be_represented(load, file_name, contents, options, message):
    with pytest.raises(fixjax.FixjaxError, match=message):
        load(contents, file_name, fixations=make_fixations(), **options)


@pytest.mark.parametrize("seed", range(24))
def test_masks_match_pixel_lookup(load, tmp_path, seed):
    rng = np.random.default_rng(seed)
    cells = rng.random(rng.integers(2, 25, 2)) < (0.1, 0.5, 0.8, 0.97)[seed % 4]
    cells[0, 0] = False
    cells[-1, -1] = True
    mask = np.kron(cells, np.ones(rng.integers(1, 6, 2), bool))[:: rng.choice([-1, 1])]
    images = {"cat": np.zeros((*mask.shape, 3), np.uint8)}
    counts = encode_run_lengths(mask)
    results = [fixjax.load_areas(save_mask(tmp_path, mask), fixjax.load_images(images))]
    for encoding in (counts, [counts[0], 0, 0, *counts[1:]], compress_counts(counts)):
        results.append(
            load(make_coco(mask.shape, segmentation={"counts": encoding, "size": mask.shape}), images=images)
        )
    xy = rng.random((2000, 2)) * mask.shape[::-1]
    values = rng.random(mask.shape)
    for areas in results:
        (area,) = areas.by_picture["cat"]
        assert area.shape.is_valid
        assert area.shape.area == mask.sum()
        np.testing.assert_array_equal(rasterize_area(area, mask.shape), mask)
        np.testing.assert_array_equal(area.holds(xy), mask[xy[:, 1].astype(int), xy[:, 0].astype(int)])
        assert area.share_of(values) == pytest.approx(values[mask].sum() / values.sum(), rel=1e-12)


@pytest.mark.parametrize(
    ("background", "foreground", "dtype", "suffix"),
    [
        (0, 1, np.uint8, "png"),
        (0, 3, np.uint16, "png"),
        (0, 255, np.uint8, "jpg"),
        ((0, 0, 0), (0, 0, 128), np.uint8, "png"),
        ((0, 0, 0, 255), (255, 0, 0, 255), np.uint8, "png"),
        ((255, 255, 255, 0), (0, 0, 0, 90), np.uint8, "png"),
    ],
)
def test_mask_image_encodings(tmp_path, background, foreground, dtype, suffix):
    mask = make_ring_mask()
    save_mask(tmp_path, np.zeros_like(mask), "cat/absent.png")
    directory = save_mask(tmp_path, np.array([background, foreground], dtype)[mask.astype(int)], f"cat/ear.{suffix}")
    areas = fixjax.load_areas(directory, fixjax.load_images(IMAGES))
    (area,) = areas.by_picture["cat"]
    np.testing.assert_array_equal(rasterize_area(area, mask.shape), mask)
    assert "'cat/absent'" in areas.notes[1]


@pytest.mark.parametrize(
    ("pixels", "message"),
    [
        (np.ones((50, 100), bool), "drawn on an image of 100x50"),
        (np.kron([[0, 1], [2, 0]], np.ones((50, 100))).astype(np.uint8), "more than two values"),
        (np.pad(np.zeros((80, 180), bool), 10, constant_values=True), "black may mark the areas"),
    ],
)
def test_mask_image_errors(tmp_path, pixels, message):
    with pytest.raises(fixjax.FixjaxError, match=message):
        fixjax.load_areas(save_mask(tmp_path, pixels), fixjax.load_images(IMAGES))


def test_mask_vertex_limit(tmp_path):
    checkerboard = np.indices((400, 400)).sum(axis=0) % 2 == 0
    data = fixjax.load_images({"cat": np.zeros((400, 400, 3), np.uint8)})
    with pytest.raises(fixjax.FixjaxError, match="320,000 vertices"):
        fixjax.load_areas(save_mask(tmp_path, checkerboard), data)


def test_run_length_mask_is_not_rasterized(tmp_path):
    side = 4000
    Image.new("1", (side, side)).save(tmp_path / "cat.png")
    data = fixjax.load_images(tmp_path)
    path = tmp_path / "areas.json"
    path.write_text(json.dumps(make_coco((side, side), segmentation={"counts": [side, side * (side - 1)]})))
    fixjax.load_areas(path, data)  # imports and the encoding detector's tables are not measured
    tracemalloc.start()
    areas = fixjax.load_areas(path, data)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert get_bounds(areas) == {("cat", "=ear"): (1, 0, side, side)}
    assert peak_bytes < side**2 / 8


def test_with_outlines_draws_holes_of_masks(tmp_path):
    data = fixjax.load_images(IMAGES)
    picture = data.pictures[0]
    areas = fixjax.load_areas(save_mask(tmp_path, make_ring_mask()), data)
    is_drawn = with_outlines(IMAGES["cat"], picture, areas.on(picture)).any(axis=2)
    assert is_drawn[50, [10, 30, 50, 180]].all()
    assert not is_drawn[50, [20, 40, 60, 150]].any()


@pytest.mark.parametrize("case", ["ias", "tobii_studio", "via", "masks", "coco_flat_polygon"])
def test_gaze_command_matches_expected_areas(shared, tmp_path, case):
    root = shared(f"failing_inputs/readers/areas_{case}")
    (source,) = (path for path in (root / "data").iterdir() if path.name != "fix.csv")
    tables = []
    for areas in (source, root / "expected_areas.csv"):
        out = tmp_path / str(len(tables))
        flags = [f"--images={root / 'images'}", f"--fixations={root / 'data'}", f"--areas={areas}", f"--out={out}"]
        assert main(["gaze", "--model=", *flags]) == 0
        tables.append(sorted((out / "area_summary.csv").read_text("utf-8").splitlines()))
    actual, expected = tables
    assert len(expected) == 3
    assert actual == expected
