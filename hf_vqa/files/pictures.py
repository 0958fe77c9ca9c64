"""Opening a picture file, in any format that is read."""

import warnings
from contextlib import suppress
from pathlib import Path
from typing import IO

from PIL import Image

PHOTO_ENDINGS = {".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}

with suppress(ImportError):  # an export needs only Pillow
    from pillow_heif import register_heif_opener

    register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)


def open_picture(file: str | Path | IO[bytes]) -> Image.Image:
    """Reads the header alone. The caller checks the size against `MAX_PIXELS`, so Pillow need not warn."""
    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        return Image.open(file)
