"""Decoding a photo as its owner sees it."""

import warnings
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from hf_vqa.errors import InputError
from hf_vqa.limits import MAX_PIXELS

Photo = str | Path | Image.Image
_SIDEWAYS = {5, 6, 7, 8}  # the EXIF orientations that swap width and height


def load_photo(photo: Photo, at_least: int | None = None) -> tuple[Image.Image, tuple[int, int]]:
    """Returns the upright RGB picture and its full (width, height).

    With `at_least`, a large JPEG is decoded at a reduced size whose sides are no shorter than that.
    """
    name = "the photo" if isinstance(photo, Image.Image) else str(photo)
    try:
        if isinstance(photo, Image.Image):
            return _decode(photo, name, None)  # a draft would change the caller's image
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)  # MAX_PIXELS is the limit here
            opened = Image.open(photo)
        with opened:
            return _decode(opened, name, at_least)
    except FileNotFoundError:
        raise InputError(f"{name}: no such photo") from None
    except Image.DecompressionBombError:
        raise InputError(f"{name}: has more than the limit of {MAX_PIXELS:,} pixels") from None
    except UnidentifiedImageError:
        raise InputError(f"{name}: cannot be read as a photo. Save it as JPEG or PNG; HEIC is not read.") from None
    except InputError:
        raise
    except Exception as error:  # Pillow's decoders raise errors of many kinds on damaged files
        is_closed = isinstance(photo, Image.Image) and getattr(photo, "fp", True) is None and not str(error)
        cause = "its file was closed before it was loaded; give its path, or call load()" if is_closed else error
        raise InputError(f"{name}: cannot be read as a photo ({cause})") from None


def _decode(image: Image.Image, name: str, at_least: int | None) -> tuple[Image.Image, tuple[int, int]]:
    width, height = image.size
    if not 0 < width * height <= MAX_PIXELS:
        raise InputError(f"{name}: has {width * height:,} pixels, and the limit is {MAX_PIXELS:,}")
    if at_least:
        image.draft("RGB", (at_least, at_least))
    is_reduced = image.size != (width, height)
    upright = _to_rgb(ImageOps.exif_transpose(image))
    if not is_reduced:  # Pillow turns a TIFF itself, so its orientation cannot be trusted to swap the sides
        return upright, upright.size
    return upright, (height, width) if image.getexif().get(ExifTags.Base.Orientation) in _SIDEWAYS else (width, height)


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode[0] in "IF":  # Pillow would clip 16-bit values to white, and fractions to black
        values = np.nan_to_num(np.asarray(image, np.float32))
        white = next((top for top in (1, 255) if image.mode in "IF" and values.max() <= top), 65535)
        image = Image.fromarray((values * (255 / white)).clip(0, 255).round().astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def photo_pixels(photo: Photo, side: int) -> tuple[np.ndarray, tuple[int, int]]:
    """Returns the photo squashed to (side, side, 3) bytes, so that none of it is cropped, and its full size."""
    image, size = load_photo(photo, at_least=side)
    return np.asarray(image.resize((side, side), Image.Resampling.BICUBIC, reducing_gap=3)), size
