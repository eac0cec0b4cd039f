"""Reads the files of image annotation tools: LabelMe, COCO and the VGG Image Annotator (VIA)."""

import contextlib
import functools
import json
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from fixjax.data.areas.geometry import Region, make_ellipse, make_rectangle, rotate_vertices
from fixjax.data.areas.masks import decode_run_lengths
from fixjax.data.gaze import some_of
from fixjax.data.tables.cells import clean_label, to_keyword
from fixjax.data.tables.table import Row, Table
from fixjax.data.tables.text import read_json
from fixjax.errors import FixjaxError

_VIA_COLUMNS = ("filename", "regionshapeattributes", "regionattributes")
_VIA_NAME_ATTRIBUTES = ("area", "aoi", "name", "label")


def read_annotation_json(path: Path) -> tuple[list[Region], list[str]]:
    """Returns a JSON file's regions, and the labels of the images that it lists with or without regions."""
    content = read_json(path, opening="{") or {}
    if "shapes" in content:
        with _report_malformed(path, "LabelMe's JSON"):
            return list(_read_labelme(content, path)), []
    if "annotations" in content:
        with _report_malformed(path, "COCO's JSON"):
            return list(_read_coco(content, path)), [clean_label(image["file_name"]) for image in content["images"]]
    with _report_malformed(path, "VIA's JSON"):
        entries = content.get("_via_img_metadata", content).values()
        images = [entry for entry in entries if isinstance(entry, dict) and "regions" in entry]
        if images:
            return list(_read_via(images, path)), [clean_label(image["filename"]) for image in images]
    raise FixjaxError(
        f"{path} is not an areas file: it has neither LabelMe's shapes nor COCO's annotations nor VIA 2's regions"
    )


def is_via_header(row: Row) -> bool:
    return set(map(to_keyword, row)).issuperset(_VIA_COLUMNS)


def read_via_table(table: Table) -> tuple[list[Region], list[str]]:
    """Does for VIA's CSV export what `read_annotation_json` does for its JSON."""
    keywords = list(map(to_keyword, table.header))
    rows = table.to_frame().iloc[:, list(map(keywords.index, _VIA_COLUMNS))].to_numpy().tolist()
    regions_by_image: dict[str, list[dict[str, Any]]] = {}
    with _report_malformed(table.name, "VIA's CSV"):
        for label, shape_text, attributes_text in filter(any, rows):
            regions = regions_by_image.setdefault(clean_label(label), [])
            if shape := json.loads(shape_text):
                regions.append({"shape_attributes": shape, "region_attributes": json.loads(attributes_text or "{}")})
        images = [{"filename": label, "regions": regions} for label, regions in regions_by_image.items()]
        return list(_read_via(images, table.name)), list(regions_by_image)


@contextlib.contextmanager
def _report_malformed(path: Path | str, format_name: str) -> Iterator[None]:
    try:
        yield
    except FixjaxError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError, shapely.errors.GEOSException) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise FixjaxError(f"cannot read {path} as {format_name}: {cause}") from error


def _get_size(entry: dict[str, Any], *keys: str) -> tuple[float, ...]:
    return tuple(float(entry.get(key) or 0) for key in keys)


def _read_labelme(content: dict[str, Any], path: Path) -> Iterator[Region]:
    relative_path = content.get("imagePath") or path.stem
    label = clean_label(relative_path.replace("\\", "/").replace("../", ""))
    size = _get_size(content, "imageWidth", "imageHeight")
    for shape in content["shapes"]:
        kind = to_keyword(shape.get("shape_type") or "polygon")
        vertices = np.array(shape["points"], float).reshape(-1, 2)
        if kind == "rectangle" and len(vertices) == 2:
            vertices = make_rectangle(*vertices[0], *(vertices[1] - vertices[0]))
        elif kind == "circle":
            radius = np.hypot(*(vertices[1] - vertices[0]))
            vertices = shapely.get_coordinates(shapely.Point(vertices[0]).buffer(radius))
        elif kind not in ("polygon", "rectangle", "orientedrectangle"):
            raise FixjaxError(f"{path} has a {kind} for {shape['label']!r}: draw a polygon, a rectangle or a circle")
        yield Region(label, clean_label(shape["label"] or ""), str(path), vertices, size)


def _read_coco(content: dict[str, Any], path: Path) -> Iterator[Region]:
    # Some exporters write an identifier as a number in one list and as text in another.
    images = {str(image["id"]): image for image in content["images"]}
    names = {str(category["id"]): clean_label(str(category["name"])) for category in content["categories"]}
    for index, annotation in enumerate(content["annotations"]):
        location = f"{path}, annotation {annotation.get('id', index)}"
        image = images.get(str(annotation["image_id"]))
        name = names.get(str(annotation["category_id"]))
        if image is None or name is None:
            raise FixjaxError(f"{location} has an image or a category that is not listed")
        label = clean_label(image["file_name"])
        size = _get_size(image, "width", "height")
        segmentation = annotation.get("segmentation")
        if isinstance(segmentation, dict):
            height, width = map(int, segmentation.get("size") or size[::-1])
            if min(height, width) < 1:
                raise FixjaxError(f"{location} has a run-length mask without a size")
            decode = functools.partial(decode_run_lengths, segmentation["counts"], height, width, location)
            yield Region(label, name, location, decode, (width, height))
        else:
            for vertices in _get_coco_polygons(annotation, location):
                yield Region(label, name, location, vertices, size)


def _get_coco_polygons(annotation: dict[str, Any], location: str) -> list[np.ndarray]:
    """Returns the segmentation's polygons, or else the box with CVAT's rotation applied."""
    parts = annotation.get("segmentation") or []
    if all(np.size(part) in (1, 2) for part in parts):  # one polygon, as coordinates or as points
        parts = [parts]
    polygons = [np.array(part, float).reshape(-1, 2) for part in parts if len(part)]
    attributes = annotation.get("attributes")
    degrees = float(attributes.get("rotation") or 0) if isinstance(attributes, dict) else 0
    if polygons and not degrees % 180:
        return polygons
    if len(annotation["bbox"]) != 4 or annotation.get("rotation"):
        raise FixjaxError(f"{location} needs a polygon, or a bbox of 4 numbers with any angle in attributes.rotation")
    box = make_rectangle(*annotation["bbox"])
    if not polygons:
        return [rotate_vertices(box, math.radians(degrees))]
    if set(map(tuple, np.concatenate(polygons))) == set(map(tuple, box)):
        raise FixjaxError(
            f"{location} has a rotation of {degrees:g} degrees but an axis-aligned segmentation: remove one of them"
        )
    return polygons


def _read_via(images: Sequence[dict[str, Any]], path: Path | str) -> Iterator[Region]:
    entries = []
    for image in images:
        regions = image["regions"]
        for number, region in enumerate(regions.values() if isinstance(regions, dict) else regions, 1):
            attributes = {key: _format_via_value(value) for key, value in region.get("region_attributes", {}).items()}
            entries.append((clean_label(image["filename"]), number, region["shape_attributes"], attributes))
    filled_keys = {key for *_, attributes in entries for key, value in attributes.items() if value}
    name_key = _select_via_name_key(sorted(filled_keys), path)
    for label, number, shape, attributes in entries:
        location = f"{path}, region {number} of {label}"
        name = str(number) if name_key is None else attributes.get(name_key, "")
        yield Region(label, name, location, _get_via_vertices(shape, location))


def _format_via_value(value: object) -> str:
    if isinstance(value, dict):  # checkboxes
        return "+".join(sorted(option for option, is_checked in value.items() if is_checked))
    return "" if value is None else clean_label(str(value))


def _select_via_name_key(keys: Sequence[str], path: Path | str) -> str | None:
    """Returns the region attribute that names the areas, or None if no attribute is filled in."""
    if len(keys) <= 1:
        return next(iter(keys), None)
    for keyword in _VIA_NAME_ATTRIBUTES:
        for key in keys:
            if to_keyword(key) == keyword:
                return key
    raise FixjaxError(f"{path} has the region attributes {some_of(keys)}: rename the one that names areas to 'area'")


def _get_via_vertices(shape: dict[str, Any], location: str) -> np.ndarray:
    match shape["name"]:
        case "rect":
            return make_rectangle(*(float(shape[key]) for key in ("x", "y", "width", "height")))
        case "circle":
            return make_ellipse((shape["cx"], shape["cy"]), (shape["r"], shape["r"]))
        case "ellipse":
            ellipse = make_ellipse((shape["cx"], shape["cy"]), (shape["rx"], shape["ry"]))
            return rotate_vertices(ellipse, shape.get("theta") or 0)
        case "polygon":
            return np.column_stack([shape["all_points_x"], shape["all_points_y"]]).astype(float)
    raise FixjaxError(f"{location} is a {shape['name']}: draw a rectangle, a circle, an ellipse or a polygon")
