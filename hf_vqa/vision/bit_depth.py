"""Scans that use only the low bits of a 16-bit file, and would otherwise be nearly black."""

import sys
from typing import Any

from PIL import Image, ImageChops

from hf_vqa.files.pictures import open_picture

BIT_DEPTHS = (8, 10, 12, 14, 16)


def white_level(brightest: float) -> int:
    """Scanners store 10, 12 or 14 bits in a 16-bit file and seldom say so. The least depth that fits is taken."""
    return next((top for top in (1, *(2**bits - 1 for bits in BIT_DEPTHS)) if brightest <= top), 2**16 - 1)


def from_deep_colour(high: Any) -> Image.Image:
    """Pillow keeps only the high byte of 16-bit colour, so a scan of fewer bits is read again for the low one."""
    white = white_level(256 * max(top for _, top in high.getextrema()) + 255)
    if white == 2**16 - 1:
        return high
    with open_picture(high.filename) as low:
        low.tile = [tile._replace(args=_other_byte(tile.args)) for tile in low.tile]  # type: ignore[attr-defined]
        coarse, fine = ([min(255, round(byte * worth * 255 / white)) for byte in range(256)] * 3 for worth in (256, 1))
        return ImageChops.add(high.point(coarse), low.point(fine))


def _other_byte(arguments: Any) -> Any:
    """A decoder's arguments, with the byte order of its raw mode reversed."""
    if not isinstance(arguments, str):
        return (_other_byte(arguments[0]), *arguments[1:])
    order = sys.byteorder[0].upper() if arguments[-1] == "N" else arguments[-1]
    return arguments[:-1] + ("L" if order == "B" else "B")
