"""A batch of photos' regions, and getting them straight from photos when no store is involved."""

from collections import OrderedDict
from collections.abc import Sequence
from threading import Lock
from typing import NamedTuple

import numpy as np
import torch
import xxhash
from PIL import Image
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from hf_vqa.errors import InputError
from hf_vqa.files.digests import file_stamp
from hf_vqa.files.hashing import file_digest
from hf_vqa.vision.backbones import load_backbone
from hf_vqa.vision.photos import Photo, load_photo, photo_pixels
from hf_vqa.vision.spec import FeatureSpec
from hf_vqa.vision.windows import WINDOW_BOXES

REMEMBERED_PHOTOS = 256  # 14 MB with the default backbone


class Regions(NamedTuple):
    """The names are those of the models' inputs. A question with no photo gets one region of zeros."""

    region_features: Tensor  # (photos, regions, features)
    region_boxes: Tensor  # (photos, regions, 4): x1, y1, x2, y2 in 0..1
    region_mask: Tensor  # (photos, regions): False for padding

    @classmethod
    def stack(cls, photos: Sequence[tuple[Tensor, Tensor]]) -> "Regions":
        features, boxes = zip(*photos, strict=True)
        counts = torch.tensor([len(of_photo) for of_photo in features])
        mask = torch.arange(int(counts.max())) < counts[:, None]
        if mask.all():
            return cls(torch.stack(features), torch.stack(boxes), mask)
        return cls(pad_sequence(list(features), batch_first=True), pad_sequence(list(boxes), batch_first=True), mask)

    def to(self, device: torch.device) -> "Regions":
        return Regions(*(tensor.to(device, non_blocking=True) for tensor in self))


class EncodedPhotos(NamedTuple):
    regions: Regions  # of the distinct photos
    photo_index: np.ndarray  # (inputs,): which of them each input is
    sizes: list[tuple[int, int]]  # each input's width and height, as its owner sees it


_recent: OrderedDict[tuple[FeatureSpec, str], tuple[Tensor, tuple[int, int]]] = OrderedDict()
_recent_lock = Lock()


def encode_photos(photos: Sequence[Photo], spec: FeatureSpec, device: torch.device) -> EncodedPhotos:
    """Runs the backbone on those photos that were not seen lately, which makes a further question cheap."""
    identities = {id(photo): photo for photo in photos}
    identity_of = {number: _identity(photo) for number, photo in identities.items()}
    distinct = {identity_of[id(photo)]: photo for photo in photos}
    with _recent_lock:
        known = {identity: _recent[spec, identity] for identity in distinct if (spec, identity) in _recent}
    unseen = [identity for identity in distinct if identity not in known]
    if unseen:
        backbone = load_backbone(spec, device)
        pixels, sizes = zip(*(photo_pixels(distinct[identity], backbone.side) for identity in unseen), strict=True)
        batches = torch.from_numpy(np.stack(pixels)).to(device).split(backbone.batch_size(device))
        features = torch.cat([backbone(batch, WINDOW_BOXES[None].to(device)) for batch in batches]).cpu()
        known |= {
            identity: (regions.clone(), size) for identity, regions, size in zip(unseen, features, sizes, strict=True)
        }
    with _recent_lock:
        for identity, encoded in known.items():
            _recent[spec, identity] = encoded
            _recent.move_to_end((spec, identity))
        while len(_recent) > REMEMBERED_PHOTOS:
            _recent.popitem(last=False)
    position = {identity: at for at, identity in enumerate(known)}
    order = [identity_of[id(photo)] for photo in photos]
    return EncodedPhotos(
        Regions.stack([(features, WINDOW_BOXES) for features, _ in known.values()]),
        np.array([position[identity] for identity in order]),
        [known[identity][1] for identity in order],
    )


def _identity(photo: Photo) -> str:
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
