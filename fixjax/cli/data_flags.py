"""The flags that say which pictures and fixations a command takes."""

import re
from typing import TYPE_CHECKING

from absl.flags import FlagValues

from fixjax.cli.options import add, path
from fixjax.cli.wording import as_flags
from fixjax.errors import FixjaxError

if TYPE_CHECKING:
    from fixjax.data import Dataset
    from fixjax.data.areas import Areas
    from fixjax.studies.groups import Groups

_COLUMNS = ("image", "viewer", "trial", "x", "y", "time", "duration")
_AS_GIVEN = (
    "fit",
    "scale",
    "name_pattern",
    "coordinates",
    "rows",
    "time_unit",
    "event_column",
    "onset_message",
    "header",
    "gaze_samples",
)
_WINDOW = re.compile(r"(\d+(?:\.\d+)?)[-–](\d+(?:\.\d+)?)?(?:ms)?")
_OWN_STUDY = ("fixations", "screen", "place", *_AS_GIVEN, *(f"{role}_column" for role in _COLUMNS))


def define_max_side(flags: FlagValues) -> None:
    add(flags, "integer", "max_side", None, "Shrink larger pictures to this many pixels on their longer side.")


def define_data(flags: FlagValues) -> None:
    add(flags, "string", "dataset", None, "A data set from `fixjax list`, such as mit1003.")
    add(flags, "string", "data_dir", None, "Where that data set lies. Without it, it is downloaded.")
    add(flags, "string", "images", None, "A folder of your own pictures.")
    add(flags, "string", "fixations", None, "A table, a tracker's export or binary maps: a file, or a folder of them.")
    add(flags, "string", "name_pattern", None, "What those files' names say, such as {viewer}_{image}_*.")
    add(flags, "string", "screen", None, "WxH of the screen at whose centre the pictures were shown.")
    add(flags, "boolean", "fit", False, "The pictures were scaled to fit that screen.")
    add(flags, "float", "scale", None, "The pictures' size as shown, over that of their files.")
    add(flags, "string", "place", None, "LEFT,TOP of pictures that were off centre, or LEFT,TOP,W,H if stretched.")
    add(flags, "string", "coordinates", None, "The units of x and y: shown, or picture or screen[_fraction|_percent].")
    add(flags, "string", "trials", None, "A table that gives each viewer's group, or each trial's image.")
    add(flags, "string", "rows", None, "Whether the rows are fixations or samples.")
    add(flags, "string", "time_unit", None, "ms, s, us or ns, for the columns whose names state no unit.")
    add(
        flags, "string", "event_column", None, "The column that labels fixations, or NAME=VALUE if the label is a code."
    )
    add(flags, "string", "onset_message", None, "Text in the message at which the image appears.")
    add(flags, "string", "header", None, "The column names of files that have none, such as x,y,start,end.")
    add(flags, "boolean", "gaze_samples", False, "Take every row as a fixation, and detect none in raw samples.")
    for role in _COLUMNS:
        add(flags, "string", f"{role}_column", None, f"The name of the {role} column, if it is not recognised.")
    add(flags, "integer", "first", None, "Keep each viewer's first N fixations; 0 is all. By default 5 on MIT1003.")
    add(flags, "multi_string", "where", [], "COLUMN=VALUE or COLUMN!=VALUE: keep only such trials, as in group=old")
    add(flags, "string", "window", None, "FROM-TO: keep the fixations that began so many milliseconds into a trial.")
    add(flags, "integer", "every", 1, "Take pictures 0, N, 2N… in name order.", lower_bound=1)
    description = "The blur of fixation maps in pixels, which also scales fixation detection in samples."
    add(flags, "float", "sigma", None, f"{description} By default 24 on MIT1003 and OSIE, else by the displayed size.")
    define_max_side(flags)


def load_data(flags: FlagValues) -> Dataset:
    """Loads the data that the flags name, and prints what was read."""
    if bool(flags.dataset) == bool(flags.images):
        raise FixjaxError("name the data with either --dataset=mit1003 or --images=DIR")
    for name in _OWN_STUDY if flags.dataset else ("data_dir",):
        if flags[name].value:
            raise FixjaxError(f"--{name} goes with {'--images' if flags.dataset else '--dataset'}")
    screen = flags.screen and re.fullmatch(r"\s*([1-9]\d*)\s*[x×,*]\s*([1-9]\d*)\s*", flags.screen.lower())
    if flags.screen and not screen:
        raise FixjaxError(f"--screen must be like 1920x1080, not {flags.screen!r}")
    try:
        place = tuple(map(float, re.split("[x×,]", flags.place))) if flags.place else None
    except ValueError:
        raise FixjaxError(f"--place must be like 100,50 or 100,50,800,600, not {flags.place!r}") from None
    window = flags.window and _WINDOW.fullmatch(flags.window.replace(" ", ""))
    if flags.window is not None and not window:
        raise FixjaxError(f"--window must be like 0-1000 or 500-, in milliseconds, not {flags.window!r}")

    from fixjax.data import load_dataset, load_images

    common = {name: getattr(flags, name) for name in ("trials", "first", "sigma", "max_side")}
    if flags.dataset:
        data = load_dataset(flags.dataset, flags.data_dir and path(flags.data_dir), **common)
    else:
        data = load_images(
            path(flags.images),
            flags.fixations and path(flags.fixations),
            screen=(int(screen[1]), int(screen[2])) if screen else None,
            place=place,
            columns={role: flags[f"{role}_column"].value for role in _COLUMNS},
            skip=path(flags.out),
            **{name: getattr(flags, name) for name in _AS_GIVEN},
            **common,
        )
    if not data.pictures:
        raise FixjaxError(next(iter(data.unreadable.values()), "there are no pictures"))
    if flags.where:
        data = data.where(*flags.where)
    if window:
        data = data.window(float(window[1]), float(window[2] or "inf"))
    for note in (*data.notes, *data.private_notes):
        print(as_flags(note, flags))
    return data.every(flags.every)


def define_areas(flags: FlagValues) -> None:
    add(flags, "string", "areas", None, "A table (image,area,x,y,width,height), JSON, .ias, Tobii's text, or masks.")


def load_areas(flags: FlagValues, data: Dataset) -> Areas:
    from fixjax.data import areas

    found = areas.load_areas(path(flags.areas), data) if flags.areas else areas.Areas()
    for note in found.notes:
        print(note)
    return found


def define_groups(flags: FlagValues) -> None:
    add(flags, "string", "by", None, "A column that sorts the trials into groups or conditions, which are compared.")
    add(flags, "string", "design", None, "within, if a viewer identifier in two groups is one viewer; else between.")
    add(flags, "integer", "permutations", 1000, "How many label permutations each test between groups draws.")


def load_grouped_data(flags: FlagValues) -> tuple[Dataset, Groups | None]:
    """Loads the data that the flags name, and assigns its trials to the groups of `--by`."""
    from fixjax.studies.groups import assign_groups

    data = load_data(flags)
    return assign_groups(data, flags.by, design=flags.design, permutations=flags.permutations, seed=flags.seed)
