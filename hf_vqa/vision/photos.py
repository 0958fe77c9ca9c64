"""Decoding a photo as its owner sees it."""

from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from hf_vqa.errors import InputError
from hf_vqa.files.pictures import open_picture
from hf_vqa.limits import MAX_PIXELS
from hf_vqa.vision.bit_depth import from_deep_colour, white_level

Photo = str | Path | Image.Image
_SIDEWAYS = {5, 6, 7, 8}  # the EXIF orientations that swap width and height
_LARGE_PIXELS = 2**24  # above this, a photo is shrunk as it is converted
_STRIP_PIXELS = 2**21


def load_photo(photo: Photo, at_least: int | None = None) -> tuple[Image.Image, tuple[int, int]]:
    """Returns the upright RGB picture and its full (width, height).

    With `at_least`, a large photo is given at a reduced size whose sides are no shorter than that.
    """
    name = "the photo" if isinstance(photo, Image.Image) else str(photo)
    try:
        if isinstance(photo, Image.Image):
            return _decode(photo, name, at_least, is_ours=False)  # decoding small would change the caller's image
        with open_picture(photo) as opened:
            return _decode(opened, name, at_least, is_ours=True)
    except FileNotFoundError:
        raise InputError(f"{name}: no such photo") from None
    except Image.DecompressionBombError:
        raise InputError(f"{name}: has more than the limit of {MAX_PIXELS:,} pixels") from None
    except UnidentifiedImageError:
        raise InputError(f"{name}: cannot be read as a photo. Save it as JPEG or PNG.") from None
    except InputError:
        raise
    except Exception as error:  # Pillow's decoders raise errors of many kinds on damaged files
        is_closed = isinstance(photo, Image.Image) and getattr(photo, "fp", True) is None and not str(error)
        cause = "its file was closed before it was loaded; give its path, or call load()" if is_closed else error
        raise InputError(f"{name}: cannot be read as a photo ({cause})") from None


def _decode(image: Image.Image, name: str, at_least: int | None, is_ours: bool) -> tuple[Image.Image, tuple[int, int]]:
    width, height = image.size
    if not 0 < width * height <= MAX_PIXELS:
        raise InputError(f"{name}: has {width * height:,} pixels, and the limit is {MAX_PIXELS:,}")
    if at_least and is_ours:
        image.draft("RGB", (at_least, at_least))
    is_drafted = image.size != (width, height)
    if is_ours and image.mode == "RGB" and any("RGB;16" in str(tile.args) for tile in getattr(image, "tile", ())):
        image = from_deep_colour(image)
    image.load()  # Pillow turns a TIFF itself as it loads it, so the size and orientation are read afterwards
    size = (width, height) if is_drafted else image.size
    is_large = image.width * image.height > _LARGE_PIXELS
    picture = _to_rgb(image, max(1, min(image.size) // (3 * at_least)) if at_least and is_large else 1)
    picture.getexif()[ExifTags.Base.Orientation] = orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    ImageOps.exif_transpose(picture, in_place=True)
    return picture, size[::-1] if orientation in _SIDEWAYS else size


def _to_rgb(image: Image.Image, factor: int) -> Image.Image:
    """Converts and shrinks by `factor` a strip at a time, since each step on the whole would take another copy."""
    step = factor * max(1, _STRIP_PIXELS // (image.width * factor))
    boxes = [(0, top, image.width, min(top + step, image.height)) for top in range(0, image.height, step)]
    is_deep = image.mode[0] in "IF"  # Pillow would clip 16-bit values to white, and fractions to black
    white = white_level(max(_values(image.crop(box)).max() for box in boxes)) if is_deep else 255
    picture = Image.new("RGB", (-(-image.width // factor), -(-image.height // factor)))
    for box in boxes:
        strip = image.crop(box)
        if is_deep:
            strip = Image.fromarray((_values(strip) * (255 / white)).clip(0, 255).round().astype(np.uint8))
        if strip.has_transparency_data:
            strip = Image.alpha_composite(Image.new("RGBA", strip.size, "white"), strip.convert("RGBA"))
        picture.paste(strip.convert("RGB").reduce(factor), (0, box[1] // factor))
    return picture


def _values(image: Image.Image) -> np.ndarray:
    return np.nan_to_num(np.asarray(image, np.float32))


def photo_pixels(
    photo: Photo, side: int, resampling: Image.Resampling = Image.Resampling.BICUBIC
) -> tuple[np.ndarray, tuple[int, int]]:
    """Returns the photo squashed to (side, side, 3) bytes, so that none of it is cropped, and its full size."""
    image, size = load_photo(photo, at_least=side)
    return np.asarray(image.resize((side, side), resampling, reducing_gap=3)), size
