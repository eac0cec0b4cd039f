"""Areas of interest: named regions of images, in the pixels of the images' files."""

from fixjax.data.areas.geometry import Area, Areas
from fixjax.data.areas.loader import load_areas

__all__ = ["Area", "Areas", "load_areas"]
