"""Stage 8: converts a table's coordinates to the pixels of the images, and rejects sizes that cannot be right."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from fixjax.data.dataset import Picture
from fixjax.data.display import CoordinateSystem, Display
from fixjax.data.eyetracking.options import ReadOptions
from fixjax.data.eyetracking.rows import TrialRows
from fixjax.data.eyetracking.sources import Batch
from fixjax.data.gaze import both, extents
from fixjax.errors import FixjaxError

_ASPECT_TOLERANCE = 0.02


@dataclasses.dataclass(frozen=True)
class Placement:
    """How a batch's coordinates relate to the images. Its methods take rows that have an image."""

    table_name: str
    system: CoordinateSystem
    is_y_up: bool
    display: Display
    """As the user describes it, with the tables' screen if they give none."""
    options: ReadOptions
    pictures: Sequence[Picture]
    sizes: np.ndarray

    @classmethod
    def from_batch(cls, batch: Batch, pictures: Sequence[Picture], options: ReadOptions) -> Placement:
        display = dataclasses.replace(options.display, screen=options.display.screen or batch.screen)
        with_screen = batch.position.system_with_screen if display.screen or display.place else None
        system = CoordinateSystem(options.coordinates or with_screen or batch.position.system)
        return cls(batch.stack.name, system, batch.schema.is_y_up, display, options, pictures, extents(pictures))

    def get_stated_mask(self, rows: TrialRows) -> np.ndarray:
        """Returns a mask of the rows for which the table itself states how the image was displayed."""
        if self.display.place or self.system.full_scale or rows.rect is None:
            return np.zeros(len(rows), bool)
        return both(rows.rect[:, 2:] > 0) & (both(np.isfinite(rows.rect[:, :2])) | (not self.system.is_on_screen))

    def get_stated_zoom(self, rows: TrialRows) -> np.ndarray:
        """Returns screen pixels per image pixel, or NaN where the table does not state it."""
        if rows.rect is None:
            return np.full(len(rows), np.nan)
        zoom = (rows.rect[:, 2:] / self.sizes[rows.image_index]).mean(axis=1)
        return np.where(self.get_stated_mask(rows), zoom, np.nan)

    def get_rects(self, rows: TrialRows) -> np.ndarray:
        """Returns `[N, 4]`: the image's left, top, width and height on the screen, or NaN for what is unknown."""
        rects = np.full((len(rows), 4), np.nan)
        if self.display.place or self.display.screen:
            rects = self.display.get_rects(self.sizes[rows.image_index])
        if rows.rect is None or self.display.place:
            return rects
        return np.where(both(rows.rect[:, 2:] > 0)[:, None], rows.rect, rects)

    def estimate_sigmas(self, rows: TrialRows) -> np.ndarray:
        if self.options.sigma:
            return np.full(len(rows), self.options.sigma)
        return self.display.estimate_sigma(self.sizes[rows.image_index], self.get_stated_zoom(rows))

    def get_positions(self, rows: TrialRows) -> np.ndarray:
        """Returns a copy of `rows.xy`, with y pointing down."""
        full_scale = self.system.full_scale
        return rows.xy * (1, -1) + (0, full_scale) if self.is_y_up and full_scale else rows.xy.copy()

    def to_image_pixels(self, rows: TrialRows) -> np.ndarray:
        xy, sizes, is_stated = self.get_positions(rows), self.sizes[rows.image_index], self.get_stated_mask(rows)
        if not self.system.full_scale and not self.options.coordinates:
            self._validate_pixels(xy[:: len(xy) // 10_000 + 1])
        if not is_stated.all():
            self._validate_display(rows.image_index[~is_stated])
            others = ~is_stated if is_stated.any() else slice(None)
            xy[others] = self.display.to_image_pixels(self.system, xy[others], sizes[others])
        if is_stated.any() and rows.rect is not None:
            rect, sizes = rows.rect[is_stated], sizes[is_stated]
            if not self.options.coordinates:
                self._validate_stated_sizes(rows[is_stated], rect[:, 2:], sizes)
            if self.system is not CoordinateSystem.PICTURE:
                corner = rect[:, :2] if self.system.is_on_screen else 0
                xy[is_stated] = (xy[is_stated] - corner) * sizes / rect[:, 2:]
        return xy

    def describe_coordinates(self, is_stated: np.ndarray) -> str:
        """Returns the coordinate system and the images' placement, for the record."""
        display = self.display
        system = self.system.replace("picture", "image").replace("_", " ") + (
            "" if self.system.full_scale else " pixels"
        )
        if len(is_stated) and is_stated.all():
            return f"{system}, with the images where the table places them"
        if display.place:
            box = ", ".join(f"{value:g}" for value in display.place)
            return f"{system}, with the images {'fitted to' if display.fit else 'at'} ({box})"
        if not self.system.is_on_screen or not display.screen:
            return system
        size = "fitted to" if display.fit else f"scaled by {display.scale:g} on" if display.scale else "centered on"
        return f"{system}, with the images {size} a screen of {display.screen[0]}x{display.screen[1]}"

    def _validate_display(self, image_index: np.ndarray) -> None:
        screen, place = self.display.screen, self.display.place
        if self.system is CoordinateSystem.SHOWN:
            raise FixjaxError(
                f'{self.table_name} does not state the displayed sizes, which `coordinates="shown"` needs'
            )
        if not self.system.is_on_screen or (place and (screen or not self.system.full_scale)):
            return
        if not screen:
            raise FixjaxError(
                f"{self.table_name} holds screen coordinates: give the screen's size with `screen=(W, H)`, and add "
                "`fit=True` if the images were scaled to fit it"
            )
        is_too_large = ~both(self.sizes <= screen)[image_index]
        if is_too_large.any() and not (self.display.fit or self.display.scale):
            picture = self.pictures[image_index[is_too_large.argmax()]]
            raise FixjaxError(
                f"{picture.name} ({picture.size[1]}x{picture.size[0]}) is larger than the screen "
                f"({screen[0]}x{screen[1]}): add `fit=True` if it was scaled to fit, or else give `scale` or `place`"
            )

    def _validate_stated_sizes(self, rows: TrialRows, stated: np.ndarray, sizes: np.ndarray) -> None:
        if self.system is CoordinateSystem.PICTURE:
            differs = (abs(stated - sizes) > 1).any(axis=1)
            hint = 'say whose pixels the coordinates are in, with `coordinates="shown"` or `coordinates="picture"`'
        else:
            stated = stated if rows.file_size is None else np.where(rows.file_size > 0, rows.file_size, stated)
            differs = _differs_in_aspect(stated, sizes)
            if self.display.screen and rows.file_size is None:
                differs &= ~both(stated == self.display.screen)  # it was stretched to fill the screen
            hint = 'give the image that was shown or, if it was stretched, add `coordinates="screen"`'
        for row in np.flatnonzero(differs)[:1]:
            if _differs_in_aspect(stated, sizes)[row] and not _differs_in_aspect(stated[:, ::-1], sizes)[row]:
                hint = "it was shown on its side, as when a program ignores an EXIF rotation: save it as it was shown"
            raise FixjaxError(
                f"{self.table_name} says that {self.pictures[rows.image_index[row]].name} was {stated[row, 0]:.0f}x"
                f"{stated[row, 1]:.0f}, but its file is {sizes[row, 0]:.0f}x{sizes[row, 1]:.0f}: {hint}"
            )

    def _validate_pixels(self, xy: np.ndarray) -> None:
        xy = xy[both(np.isfinite(xy)) & ~both((xy == 0) | (xy == -1))]
        if len(xy) and both(abs(xy) <= 1.5).mean() >= 0.8 and (xy % 1).any():
            raise FixjaxError(
                f"{self.table_name}: the coordinates lie between 0 and 1, so they are not pixels: add "
                '`coordinates="picture_fraction"`, or `coordinates="screen_fraction"` with `screen=(W, H)`'
            )


def _differs_in_aspect(stated: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    height = stated[:, 0] * sizes[:, 1] / sizes[:, 0]
    return abs(height - stated[:, 1]) > 1 + _ASPECT_TOLERANCE * height
