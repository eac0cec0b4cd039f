"""Reads the regions in areas files, assigns them to a data set's images, and validates them there."""

import collections
import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from fixjax.data.areas import annotation_formats, masks, text_formats
from fixjax.data.areas.geometry import Area, Areas, PixelUnit, Region, get_rings
from fixjax.data.dataset import Dataset, Picture, SigmaSource
from fixjax.data.display import Display
from fixjax.data.folders import files_under
from fixjax.data.gaze import NO_PICTURE, some_of
from fixjax.data.name_matching import ImageMatcher
from fixjax.data.pictures.decoding import image_size
from fixjax.data.pictures.finding import PICTURE_SUFFIXES
from fixjax.data.tables.cells import clean_label
from fixjax.data.tables.files import open_tables
from fixjax.data.tables.table import Table
from fixjax.errors import FixjaxError

ALL_IMAGES = "*"
MIN_FRACTION_ON_IMAGE = 0.1

_MAX_COORDINATE = 1e9
_FRAME_TITLE = "the table of areas"


def load_areas(source: Path | str | pd.DataFrame, data: Dataset) -> Areas:
    """Reads areas of interest for a data set's images. Regions with one name on one image are one area.

    Args:
        source: A table or data frame of `image, area, x, y, width, height`, in which the image `*` is every image;
            a file from LabelMe, COCO, VIA, EyeLink (`.ias`) or Tobii Studio; a directory of JSON, `.ias` or Tobii
            Studio files; or a directory of masks, as `IMAGE/AREA.png`.
        data: From `load_dataset` or `load_images`.
    """
    files: list[Path] = []
    regions: list[Region] = []
    listed_labels: list[str] = []
    if isinstance(source, pd.DataFrame):
        title = _FRAME_TITLE
        regions += text_formats.read_rectangle_table(Table.from_frame(title, source))
    else:
        title = str(source)
        root = Path(source).expanduser()
        files = _list_files(root)
        for file in files:
            file_regions, file_labels = _read_file(file, file.relative_to(root) if root.is_dir() else Path(file.name))
            regions += file_regions
            listed_labels += file_labels
    if not regions:
        raise FixjaxError(f"{title} holds no areas")

    regions_by_picture, unmatched_labels = _assign_regions(title, regions, listed_labels, data.all_pictures)
    _validate_intervals(regions_by_picture, data)
    areas: dict[str, list[Area]] = {}
    empty_names = []
    for picture, picture_regions in regions_by_picture.items():
        regions_by_name = collections.defaultdict(list)
        for region in picture_regions:
            regions_by_name[region.area_name].append(_convert_to_image_pixels(region, picture, data))
        for name, parts in regions_by_name.items():
            area = _make_area(name, parts, picture)
            if area.shape.is_empty:
                empty_names.append(f"{picture.name}/{name}")
            else:
                areas.setdefault(picture.name, []).append(area)
    if not areas:
        raise FixjaxError(f"{title} holds only empty masks")
    if files and files[0].suffix.lower() in PICTURE_SUFFIXES:
        _validate_mask_polarity(title, areas, data)

    notes = [f"Areas: {sum(map(len, areas.values())):,} on {len(areas):,} of {len(data.all_pictures):,} images."]
    if any(region.unit is PixelUnit.SCREEN for region in regions):
        if data.displayed_rects:
            notes.append("The .ias coordinates are converted from screen pixels, with the images' placement.")
        else:
            notes.append("No screen is described, so the .ias coordinates are measured from each image's corner.")
    if unmatched_labels:
        notes.append(f"Skipped the areas of stimuli that are not among the images: {some_of(unmatched_labels)}.")
    if empty_names:
        notes.append(f"Skipped empty masks: {some_of(empty_names)}.")
    return Areas(areas, tuple(notes), tuple(files))


def _list_files(root: Path) -> list[Path]:
    """Returns the areas files at `root`. Images beside other areas files are the annotated images, not masks."""
    if not root.exists():
        raise FixjaxError(f"there is no areas file {root}")
    if not root.is_dir():
        return [root]
    candidates = files_under(root, {".json", ".ias", ".txt"})
    files = [file for file in candidates if file.suffix.lower() != ".txt" or text_formats.is_tobii_export(file)]
    return files or files_under(root, PICTURE_SUFFIXES)


def _read_file(path: Path, relative_path: Path) -> tuple[list[Region], list[str]]:
    """Returns a file's regions, and the labels of any images that it lists. `relative_path` may name the image."""
    suffix = path.suffix.lower()
    if suffix == ".json":
        return annotation_formats.read_annotation_json(path)
    if suffix in PICTURE_SUFFIXES:
        label = relative_path.parent.as_posix() if relative_path.parent.parts else path.resolve().parent.name
        decode = functools.partial(masks.read_mask_image, path)
        return [Region(clean_label(label), clean_label(path.stem), str(path), decode, image_size(path)[::-1])], []
    label = clean_label(relative_path.with_suffix("").as_posix())
    if suffix == ".ias":
        return list(text_formats.read_ias(path, label)), []
    if tables := open_tables(path, text_formats.is_rectangle_header):
        return [region for table in tables for region in text_formats.read_rectangle_table(table)], []
    if tables := open_tables(path, annotation_formats.is_via_header):
        return annotation_formats.read_via_table(tables[0])
    if text_formats.is_tobii_export(path):
        return list(text_formats.read_tobii_export(path, label)), []
    raise FixjaxError(
        f"{path} is not an areas file: it has no columns {', '.join(text_formats.COLUMNS)}, and is not an export of "
        "VIA or Tobii Studio"
    )


def _assign_regions(
    title: str, regions: Sequence[Region], listed_labels: Sequence[str], pictures: Sequence[Picture]
) -> tuple[dict[Picture, list[Region]], list[str]]:
    """Returns each image's regions, and the labels of the regions that belong to no image."""
    matcher = ImageMatcher(pictures)
    annotated_indices = set()
    for region in regions:
        if not region.image_label or not region.area_name:
            raise FixjaxError(f"{region.location} does not name its {'area' if region.image_label else 'image'}")
        candidates = matcher.find_candidates(region.image_label)
        if len(candidates) > 1:
            names = some_of(pictures[index].name for index in candidates)
            raise FixjaxError(
                f"{region.location} names {region.image_label!r}, which may be {names}: write one of those"
            )
        annotated_indices.update(candidates)
    # A listed `a.png` shows that `mirrored/a.png` is another stimulus, even if only the latter has regions.
    competing_labels = [label for label in listed_labels if matcher.find_image(label) in annotated_indices]
    labels = list(dict.fromkeys([*(region.image_label for region in regions), *competing_labels]))
    index_by_label = dict(zip(labels, matcher.find_images(labels, title).tolist(), strict=True))

    regions_by_picture = collections.defaultdict(list)
    unmatched_labels: dict[str, None] = {}
    for region in regions:
        index = index_by_label[region.image_label]
        if region.image_label == ALL_IMAGES:
            for picture in pictures:
                regions_by_picture[picture].append(region)
        elif index == NO_PICTURE:
            unmatched_labels[region.image_label] = None
        else:
            regions_by_picture[pictures[index]].append(region)
    if not regions_by_picture:
        names = some_of(picture.name for picture in pictures)
        raise FixjaxError(f"{title} has areas on {some_of(unmatched_labels)}, but the images are {names}")
    return regions_by_picture, list(unmatched_labels)


def _validate_intervals(regions_by_picture: dict[Picture, list[Region]], data: Dataset) -> None:
    """Rejects a region with time limits, unless every fixation on its image begins within them."""
    for picture, regions in regions_by_picture.items():
        regions_by_interval = {region.interval: region for region in reversed(regions) if region.interval}
        for (start, end), region in regions_by_interval.items():
            onsets = data.fixations.loc[data.fixations["image"] == picture.name, "onset"]
            if not onsets.between(start, end).all():
                raise FixjaxError(
                    f"{region.location}: the area {region.area_name!r} is active only from {start:g} to {end:g} ms, "
                    "and time-varying areas are not supported: select the fixations of that time with `window`"
                )


def _get_display(data: Dataset) -> Display:
    names = {field.name for field in dataclasses.fields(Display)}
    return Display(**{name: value for name, value in data.settings.items() if name in names})


def _convert_to_image_pixels(region: Region, picture: Picture, data: Dataset) -> Region:
    """Applies the placement with which the fixations were read, and stops if it is not known."""
    if region.unit is PixelUnit.IMAGE or callable(region.geometry):
        return region
    display, sizes = _get_display(data), np.array([picture.file_size[::-1]], float)
    rects = data.displayed_rects.get(picture.name)
    if rects is None and (display.screen or display.place):
        rects = display.get_rects(sizes)
    if region.unit is PixelUnit.MEDIA:
        displayed_sizes = sizes * display.get_zoom(sizes) if rects is None else rects[:, 2:]
        if (abs(abs(displayed_sizes) - sizes) > 1).any():
            raise FixjaxError(
                f"{region.location}: {picture.name} was scaled on the screen, and Tobii Studio's export does not state "
                "at which size its areas were drawn: give them in the image's pixels, in a table or as JSON"
            )
        return region
    if cause := _explain_unknown_placement(data, rects, picture):
        raise FixjaxError(
            f"{region.location} is in screen pixels, but {cause}: give the images' rectangle on the screen with "
            "`place=(LEFT, TOP, W, H)`, or the areas in the images' pixels, in a table or as JSON"
        )
    corner, zoom = (0, display.get_zoom(sizes)) if rects is None else (rects[0, :2], rects[0, 2:] / sizes)
    return dataclasses.replace(region, geometry=(region.geometry - corner) / zoom)


def _explain_unknown_placement(data: Dataset, rects: np.ndarray | None, picture: Picture) -> str | None:
    """Returns why `rects` is not the image's one rectangle on the screen, or None."""
    if rects is None:
        return (
            "`screen` places the images only together with `fixations`"
            if data.sigma_source is SigmaSource.SCREEN_SIZE
            else None
        )
    if len(rects) > 1:
        return f"{picture.name} was at {len(rects)} different positions"
    if np.isnan(rects).any():
        return f"the fixation files do not say where {picture.name} was"
    is_unscaled = not data.settings.get("place") and (rects[0, 2:] == picture.file_size[::-1]).all()
    return f"{picture.name} exceeds the screen" if is_unscaled and (rects[0, :2] < 0).any() else None


def _make_area(name: str, regions: Sequence[Region], picture: Picture) -> Area:
    height, width = picture.file_size
    image_description = f"{picture.name}, which is {width}x{height}"
    polygons, shapes, mask_shapes = [], [], []
    for region in regions:
        subject = f"{region.location}: the area {name!r}"
        if all(region.image_size) and region.image_size != (width, height):
            stated_width, stated_height = region.image_size
            raise FixjaxError(
                f"{subject} was drawn on an image of {stated_width:g}x{stated_height:g}, not on {image_description}"
            )
        if callable(region.geometry):
            mask_shapes.append(region.geometry())
        else:
            polygons.append(region.geometry)
            shapes.append(_clip_polygon(region.geometry, (width, height), subject, image_description))
    if not mask_shapes:
        return Area(name, shapely.union_all(shapes), polygons)
    mask = mask_shapes[0] if len(mask_shapes) == 1 else shapely.union_all(mask_shapes)
    rings = [shapely.get_coordinates(ring)[:-1] for ring in get_rings(mask)]
    return Area(name, shapely.union_all([*shapes, mask]) if shapes else mask, polygons, rings)


def _clip_polygon(
    vertices: np.ndarray, size: tuple[int, int], subject: str, image_description: str
) -> shapely.Geometry:
    """Returns the part of a polygon on an image of `size` (width, height), or stops if that is implausibly small."""
    if len(vertices) < 3 or not (abs(vertices) < _MAX_COORDINATE).all():
        raise FixjaxError(f"{subject} needs three or more corners, in pixels")
    shape = shapely.make_valid(shapely.Polygon(vertices)).buffer(0)  # a polygon may intersect itself
    if shape.area <= 1:
        raise FixjaxError(f"{subject} covers no more than a pixel: give it in the pixels of {image_description}")
    clipped = shape.intersection(shapely.box(0, 0, *size))
    # An oversized band across the whole image is deliberate, so its excess along that axis is not counted.
    lower, upper = vertices.min(axis=0), vertices.max(axis=0)
    spans_image = (lower <= 0) & (upper >= size)
    counted_box = shapely.box(*np.where(spans_image, 0, lower), *np.where(spans_image, size, upper))
    fraction = clipped.area / shape.intersection(counted_box).area if clipped.area else 0
    if fraction < MIN_FRACTION_ON_IMAGE:
        extent = f"lies {1 - fraction:.1%} off" if fraction else "lies off"
        raise FixjaxError(f"{subject} {extent} {image_description}: check its coordinates, and the image's placement")
    return clipped


def _validate_mask_polarity(title: str, areas: dict[str, list[Area]], data: Dataset) -> None:
    """Rejects mask images that all include their image's whole border, as black shapes on white do."""
    has_holes = False
    for picture in data.all_pictures:
        image_box = shapely.box(0, 0, *picture.file_size[::-1])
        for area in areas.get(picture.name, ()):
            if not area.shape.covers(image_box.boundary):
                return
            has_holes |= area.shape.area < image_box.area
    if has_holes:
        raise FixjaxError(
            f"every mask in {title} includes the image's whole border, so black may mark the areas: save them white on "
            "black; if the area is the background, add the foreground's mask too"
        )
