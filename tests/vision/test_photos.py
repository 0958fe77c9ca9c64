import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageFile

from hf_vqa import InputError
from hf_vqa.vision import photos
from hf_vqa.vision.photos import load_photo, photo_pixels

SIZE = (40, 30)


def filled(value, dtype):
    return Image.fromarray(np.full(SIZE[::-1], value, dtype))


def clear_palette():
    image = Image.new("RGB", SIZE).quantize()
    image.info["transparency"] = 0
    return image


@pytest.mark.parametrize(
    ("image", "kind", "colour"),
    [
        (Image.new("L", SIZE, 90), "JPEG", (90, 90, 90)),
        (Image.new("1", SIZE, 1), "PNG", (255, 255, 255)),
        (Image.new("CMYK", SIZE, (0, 255, 255, 0)), "JPEG", (255, 0, 0)),
        (Image.new("RGB", SIZE, (10, 200, 30)), "PNG", (10, 200, 30)),
        (Image.new("RGBA", SIZE, (255, 0, 0, 128)), "PNG", (255, 127, 127)),
        (Image.new("RGBA", SIZE), "WEBP", (255, 255, 255)),
        (Image.new("LA", SIZE), "PNG", (255, 255, 255)),
        (clear_palette(), "GIF", (255, 255, 255)),
        (filled(90 * 257, np.uint16), "PNG", (90, 90, 90)),
        (filled(90 * 257, ">u2"), "TIFF", (90, 90, 90)),
        (filled(180 * 4, np.uint16), "PNG", (180, 180, 180)),
        (filled(90 * 16, np.uint16), "TIFF", (90, 90, 90)),
        (Image.new("RGB", SIZE, (90, 90, 90)), "HEIF", (90, 90, 90)),
        (filled(90, np.int32), "TIFF", (90, 90, 90)),
        (filled(0.5, np.float32), "TIFF", (128, 128, 128)),
    ],
)
def test_every_mode_looks_as_it_does_to_its_owner_whatever_its_name(image, kind, colour, tmp_path):
    image.save(tmp_path / "photo.jpg", kind)
    for photo in (tmp_path / "photo.jpg", image):
        pixels, size = photo_pixels(photo, 8)
        assert size == SIZE and pixels.shape == (8, 8, 3)
        assert pixels[4, 4].tolist() == pytest.approx(colour, abs=2)


@pytest.mark.parametrize("bits", [10, 12, 16])
def test_a_colour_scan_looks_the_same_at_any_depth(bits, tmp_path):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    colour = (250, 101, 7)
    line = b"\0" + struct.pack(">3H", *(value << (bits - 8) for value in colour))
    chunks = [(b"IHDR", struct.pack(">IIBBBBB", 1, 1, 16, 2, 0, 0, 0)), (b"IDAT", zlib.compress(line)), (b"IEND", b"")]
    (tmp_path / "scan.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(chunk(*it) for it in chunks))
    assert load_photo(tmp_path / "scan.png")[0].getpixel((0, 0)) == pytest.approx(colour, abs=2)


STORED = {2: "FLIP_LEFT_RIGHT", 3: "ROTATE_180", 5: "TRANSPOSE", 6: "ROTATE_90", 8: "ROTATE_270"}


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", STORED)
@pytest.mark.parametrize("side", [8, 200])
def test_exif_turns_the_photo_upright_and_its_full_size_is_reported(orientation, kind, side, tmp_path):
    upright = Image.new("RGB", (160, 96), "blue")
    upright.paste("red", (0, 0, 80, 48))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    upright.transpose(Image.Transpose[STORED[orientation]]).save(tmp_path / "photo", kind, exif=exif)
    pixels, size = photo_pixels(tmp_path / "photo", side)
    assert size == upright.size
    assert pixels[1, 1].argmax() == 0 and pixels[-2, 1].argmax() == pixels[1, -2].argmax() == 2


def test_a_large_jpeg_is_decoded_small(tmp_path):
    Image.new("RGB", (2000, 1000)).save(tmp_path / "photo.jpg")
    image, size = load_photo(tmp_path / "photo.jpg", at_least=224)
    assert (image.size, size) == ((500, 250), (2000, 1000))


def test_a_large_png_is_shrunk_strip_by_strip_to_the_same_picture(tmp_path, monkeypatch):
    photo = Image.fromarray(np.random.default_rng(0).integers(0, 256, (101, 203, 4), np.uint8))
    photo.save(tmp_path / "photo.png")
    whole = load_photo(photo)[0]
    monkeypatch.setattr(photos, "_LARGE_PIXELS", 1000)
    monkeypatch.setattr(photos, "_STRIP_PIXELS", 2000)
    image, size = load_photo(tmp_path / "photo.png", at_least=8)
    assert size == photo.size and image.tobytes() == whole.reduce(4).tobytes()


@pytest.mark.parametrize("side", [11_000, 60_000])
def test_too_many_pixels_are_refused_before_any_is_decoded(side, tmp_path, monkeypatch):
    Image.new("L", (1, 1)).save(tmp_path / "huge.png")
    small = (tmp_path / "huge.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + small[24:29]
    (tmp_path / "huge.png").write_bytes(small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:])
    monkeypatch.setattr(ImageFile.ImageFile, "load", lambda self: pytest.fail("decoded"))
    with pytest.raises(InputError, match=r"huge\.png: .*limit.*120,000,000"):
        load_photo(tmp_path / "huge.png")


@pytest.mark.filterwarnings("ignore:::PIL")
@given(
    st.sampled_from(["JPEG", "PNG", "TIFF", "WEBP", "GIF"]), st.integers(0, 300), st.binary(max_size=4), st.booleans()
)
def test_a_damaged_photo_is_read_or_refused_by_name(tmp_path_factory, kind, at, noise, is_cut):
    path = tmp_path_factory.getbasetemp() / "damaged-photo"
    Image.radial_gradient("L").resize(SIZE).save(path, kind)
    whole = path.read_bytes()
    path.write_bytes(whole[:at] + noise + (b"" if is_cut else whole[at + len(noise) :]))
    try:
        assert photo_pixels(path, 8)[0].shape == (8, 8, 3)
    except InputError as error:
        assert str(error).startswith(str(path))
