"""An open-vocabulary detector: small heads on BLIP's frozen patches, and on where a phrase's tokens look."""

from math import isqrt
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from hf_vqa.models.dag.boxes import TINY, cell_centres, merge_duplicates
from hf_vqa.models.layers.photos import IMPOSSIBLE
from hf_vqa.runtime.probing import CANDIDATES
from hf_vqa.scoring.boxes import box_area, box_intersection, box_iou

GRID = 18  # any other grid of patches is resampled to this one, so that one set of weights serves every resolution
READINGS = 3  # states of the fusion encoder that describe a probe


class Cells(NamedTuple):
    """What each cell of the grid proposes."""

    logits: Tensor  # (probes, cells): that it is the middle of an instance, and has its box right
    boxes: Tensor  # (probes, cells, 4), which may pass the photo's edges


class Instances(NamedTuple):
    """The cells' boxes without their duplicates, supposing that the thing is there."""

    boxes: Tensor  # (probes, CANDIDATES, 4), best first
    logits: Tensor  # (probes, CANDIDATES): that the box is a further instance; IMPOSSIBLE for padding
    steps: Tensor  # (probes, CANDIDATES): the log-odds of counting up to this box, against stopping before it


class DetectorOutput(NamedTuple):
    presence: Tensor  # (probes,) logits
    boxes: Tensor  # (probes, CANDIDATES, 4), best first
    box_logits: Tensor  # (probes, CANDIDATES): that the box is a further instance; IMPOSSIBLE for padding
    count_logits: Tensor  # (probes, 1 + CANDIDATES) log-probabilities


def _perceptron(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.GELU(), nn.Linear(hidden, outputs))


def _normalised(features: Tensor) -> Tensor:
    return functional.layer_norm(features, features.shape[-1:])


def _as_image(cells: Tensor) -> Tensor:
    """(rows, cells, channels) to (rows, channels, side, side), without a copy."""
    return cells.unflatten(1, (isqrt(cells.shape[1]), -1)).permute(0, 3, 1, 2)


def _as_cells(image: Tensor) -> Tensor:
    return image.permute(0, 2, 3, 1).flatten(1, 2)


def _on_grid(cells: Tensor) -> Tensor:
    if cells.shape[1] == GRID**2:
        return cells
    return _as_cells(functional.interpolate(_as_image(cells), (GRID, GRID), mode="bilinear"))


class Convolution(nn.Module):
    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.convolution = nn.Conv2d(width, width, 3, padding=dilation, dilation=dilation)

    def forward(self, cells: Tensor) -> Tensor:
        return cells + _as_cells(self.convolution(_as_image(self.norm(cells).relu())))


class SelfAttention(nn.Module):
    """Lets the cells of one thing find each other, however far apart."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.queries_keys = nn.LayerNorm(width), nn.Linear(width, width)
        self.values = nn.Linear(width, width)

    def forward(self, cells: Tensor) -> Tensor:
        normalised = self.norm(cells)
        queries, keys = self.queries_keys(normalised)[:, None].chunk(2, -1)
        return cells + self.values(((queries * queries.shape[-1] ** -0.5) @ keys.mT).softmax(-1)[:, 0] @ normalised)


class Likeness(nn.Module):
    """Patches of one thing are alike, whatever it is. So likeness shows edges, and spreads evidence over a thing."""

    REACH = 2  # cells

    def __init__(self, width: int) -> None:
        super().__init__()
        self.edges, self.spread = nn.Linear((2 * self.REACH + 1) ** 2, width), nn.Linear(width, width)
        self.sharpness = nn.Parameter(torch.tensor(1.0))

    def forward(self, cells: Tensor, patches: Tensor, photo_index: Tensor) -> Tensor:
        patches = _normalised(patches - patches.mean(1, keepdim=True))
        cosines = patches @ patches.mT / patches.shape[-1]  # (photos, cells, cells)
        numbers = torch.arange(1, GRID**2 + 1, device=cells.device).view(1, 1, GRID, GRID).float()
        around = functional.unfold(numbers, 2 * self.REACH + 1, padding=self.REACH).mT.long()  # 0 is off the photo
        near = functional.pad(cosines, (1, 0)).gather(2, around.expand(len(cosines), -1, -1))
        cells = cells + self.edges(4 * near - 1).index_select(0, photo_index)
        return cells + self.spread((10 * self.sharpness * cosines).softmax(-1).index_select(0, photo_index) @ cells)


class Locator(nn.Module):
    """Gives each cell a score and a box, as FCOS does (Tian et al. 2019).

    It learns of the phrase mostly from where its tokens look, which means the same for every noun. The `gate` lets a
    name that BLIP does not know, such as an organ's, pick its own features. Dropout keeps it from being relied on.
    """

    def __init__(self, feature_size: int, attention_maps: int, width: int) -> None:
        super().__init__()
        self.patches, self.gate = nn.Linear(feature_size, width), nn.Linear(feature_size, width, bias=False)
        self.maps, self.peaks = nn.Linear(attention_maps, width), nn.Linear(attention_maps, width)
        self.place, self.likeness = nn.Linear(2, width), Likeness(width)
        self.phrase_dropout, self.feature_dropout = nn.Dropout1d(0.5), nn.Dropout(0.2)
        near, far = (
            (Convolution(width, dilation) for dilation in (1, 2)),
            (Convolution(width, dilation) for dilation in (4, 1)),
        )
        self.blocks = nn.Sequential(*near, SelfAttention(width), *far, nn.LayerNorm(width))
        self.head = nn.Linear(width, 5)
        nn.init.zeros_(self.gate.weight)
        nn.init.zeros_(self.head.weight)
        self.head.bias.data = torch.tensor([-2.5, 0, 0, -1, -1])  # few cells are middles, and most things are small

    def forward(
        self, patches: Tensor, photo_index: Tensor, attention: Tensor, readings: Tensor, mirror: bool = False
    ) -> Cells:
        """With `mirror`, which training uses to vary its photos, the cells and boxes are those of the mirror image."""
        patches, attention = _on_grid(_normalised(patches[:, 1:])), attention[..., 1:]
        looks = _on_grid(self.maps(_normalised(attention).mT) + self.peaks(_normalised((attention / 2).exp()).mT))
        seen = self.patches(patches * self.feature_dropout(torch.ones_like(patches[:, :1])))
        if mirror:
            patches, looks, seen = (_as_cells(_as_image(part).flip(-1)) for part in (patches, looks, seen))
            # These channels change sign, so they are free to learn which side of its patch a thing is on.
            handed = seen.shape[-1] // 6
            seen = torch.cat([-seen[..., :handed], seen[..., handed:]], -1)
        gate = 1 + self.phrase_dropout(self.gate(_normalised(readings[:, :1]))) / 4
        centres = cell_centres(GRID, looks.device)
        cells = looks + seen.index_select(0, photo_index) * gate + self.place(centres.to(looks.dtype) - 0.5)
        cells = self.blocks(self.likeness(cells, patches, photo_index))
        logits, shift, size = self.head(cells).float().split([1, 2, 2], -1)
        half = size.sigmoid() / 2
        middle = (centres + shift * half).clamp(0, 1)  # so that some of the box is on the photo
        return Cells(logits[..., 0], torch.cat([middle - half, middle + half], -1))


class Ranker(nn.Module):
    """Learns which boxes are further instances, from how they lie on better ones, and where to stop counting."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.rescore, self.stop = _perceptron(8, width, 1), _perceptron(4, width, 1)

    def forward(self, cells: Cells) -> Instances:
        dtype = next(self.parameters()).dtype
        winners, boxes, votes = merge_duplicates(cells.boxes.clamp(0, 1), cells.logits.sigmoid() + TINY, CANDIDATES)
        logits, areas = cells.logits.gather(1, winners), box_area(boxes) + TINY
        better = logits.sigmoid()[:, None].expand(-1, CANDIDATES, -1).tril(-1)
        shared = box_intersection(boxes[:, :, None], boxes[:, None])
        overlaps = box_iou(boxes[:, :, None], boxes[:, None]), shared / areas[:, :, None], shared / areas[:, None]
        clues = [logits, logits - logits[:, :1], votes.log1p(), areas.sqrt(), better.sum(-1).log1p()]
        clues += [4 * (overlap * better).amax(-1) for overlap in overlaps]
        logits = logits + self.rescore(torch.stack(clues, -1).to(dtype))[..., 0]
        logits, order = logits.masked_fill(votes == 0, IMPOSSIBLE).topk(CANDIDATES, 1)
        scores = logits.detach().sigmoid()
        before, total = scores.cumsum(1) - scores, scores.sum(1, keepdim=True)
        ranks = torch.ones_like(scores).cumsum(1)
        clues = [(scores + 0.01).log(), before.log1p(), (total - before).log1p(), ranks.log()]
        steps = self.stop(torch.stack(clues, -1).to(dtype))[..., 0].float()
        return Instances(boxes.gather(1, order[..., None].expand(-1, -1, 4)), logits, steps)


def count_likelihoods(instances: Instances) -> Tensor:
    """(probes, CANDIDATES) log-probabilities of 1, 2, ... instances."""
    return instances.steps.cumsum(1).masked_fill(instances.logits == IMPOSSIBLE, IMPOSSIBLE).log_softmax(1)


class Reader(nn.Module):
    """Reads from the fusion encoder's states whether BLIP found the thing, which spares running its decoder."""

    def __init__(self, feature_size: int, width: int) -> None:
        super().__init__()
        self.dropout, self.network = nn.Dropout(0.2), _perceptron(READINGS * feature_size, width, 1)

    def forward(self, readings: Tensor) -> Tensor:
        return self.network(self.dropout(_normalised(readings).flatten(1)))[:, 0].float()


class DetectorCalibration(nn.Module):
    """Weighs the heads' logits, with weights that are fitted on photos that the heads did not learn from."""

    def __init__(self) -> None:
        super().__init__()
        self.presence = nn.Parameter(torch.tensor([1.0, 0.0, 0.0]))  # the reader, the best cell, and a bias
        self.steps = nn.Parameter(torch.tensor([1.0, 0.0]))

    def forward(self, read: Tensor, best_cell: Tensor, instances: Instances) -> tuple[Tensor, Tensor]:
        """The presence logits, and the log-probabilities of 1, 2, ... instances if there is any."""
        presence = self.presence[0] * read + self.presence[1] * best_cell + self.presence[2]
        return presence, count_likelihoods(instances._replace(steps=self.steps[0] * instances.steps + self.steps[1]))


class Detector(nn.Module):
    """Tells whether a photo shows what a phrase names, where each instance is, and how many there are.

    `runtime.probing` prepares its inputs, and `training.detector.train_detector` teaches it.

    Example:
        >>> detector = Detector(feature_size=768, attention_maps=144)
        >>> patches, attention, readings = torch.randn(1, 325, 768), torch.randn(2, 144, 325), torch.randn(2, 3, 768)
        >>> detector(patches, torch.tensor([0, 0]), attention, readings).boxes.shape
        torch.Size([2, 20, 4])
    """

    def __init__(self, feature_size: int, attention_maps: int, width: int = 96) -> None:
        super().__init__()
        self.locator = Locator(feature_size, attention_maps, width)
        self.reader, self.ranker, self.calibration = Reader(feature_size, width), Ranker(width), DetectorCalibration()

    def forward(self, patches: Tensor, photo_index: Tensor, attention: Tensor, readings: Tensor) -> DetectorOutput:
        """A probe is one phrase read with one photo.

        Args:
            patches: (photos, 1 + patches, feature_size), the class token and then a square grid.
            photo_index: (probes,), which photo each probe read.
            attention: (probes, attention_maps, 1 + patches), the logarithm of the phrase's cross-attention.
            readings: (probes, READINGS, feature_size).
        """
        read, best_cell, instances = self.uncalibrated(patches, photo_index, attention, readings)
        presence, counts = self.calibration(read, best_cell, instances)
        there, missing = functional.logsigmoid(presence[:, None]), functional.logsigmoid(-presence[:, None])
        return DetectorOutput(presence, instances.boxes, instances.logits, torch.cat([missing, there + counts], 1))

    def uncalibrated(
        self, patches: Tensor, photo_index: Tensor, attention: Tensor, readings: Tensor
    ) -> tuple[Tensor, Tensor, Instances]:
        """The arguments of `calibration`."""
        patches, attention, readings = (part.to(self.locator.head.weight) for part in (patches, attention, readings))
        cells = self.locator(patches, photo_index, attention, readings)
        return self.reader(readings), cells.logits.amax(1), self.ranker(cells)
