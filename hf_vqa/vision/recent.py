"""Photos that are encoded as they come, with no store. The last ones are remembered, for further questions."""

from collections.abc import Sequence

import torch
import xxhash
from PIL import Image

from hf_vqa.errors import InputError
from hf_vqa.files.digests import file_stamp
from hf_vqa.files.hashing import file_digest
from hf_vqa.recent import Recent
from hf_vqa.vision.encoding import Encoded, encode
from hf_vqa.vision.photos import Photo, load_photo
from hf_vqa.vision.spec import FeatureSpec

REMEMBERED_PHOTOS = 256  # 128 MB of BLIP's patches, or 14 MB of SigLIP's windows

_recent: Recent[tuple[FeatureSpec, str], Encoded] = Recent(REMEMBERED_PHOTOS)


def encode_photos(
    photos: Sequence[Photo], spec: FeatureSpec, device: torch.device
) -> tuple[list[str], dict[str, Encoded]]:
    """Each photo's key, and each key's regions. The backbone runs only on photos that were not seen lately."""
    key_of = {number: _key(photo) for number, photo in {id(photo): photo for photo in photos}.items()}
    distinct = {key_of[id(photo)]: photo for photo in photos}
    known = {key: encoded for key in distinct if (encoded := _recent.get((spec, key))) is not None}
    if unseen := [key for key in distinct if key not in known]:
        for key, encoded_boxes in zip(
            unseen, encode([(distinct[key], [None]) for key in unseen], spec, device), strict=True
        ):
            if isinstance(encoded_boxes, InputError):
                raise encoded_boxes
            known[key] = _recent[spec, key] = encoded_boxes[0]
    return [key_of[id(photo)] for photo in photos], known


def _key(photo: Photo) -> str:
    """Changes whenever the picture does."""
    if isinstance(photo, Image.Image):
        upright, size = load_photo(photo)
        return f"{size}:{xxhash.xxh3_128_hexdigest(upright.tobytes())}"
    try:
        return file_stamp(photo) or file_digest(photo)
    except FileNotFoundError:
        raise InputError(f"{photo}: no such photo") from None
    except (OSError, ValueError) as error:
        raise InputError(f"{photo!s:.200}: cannot be read as a photo ({error})") from None
