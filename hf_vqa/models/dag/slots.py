"""The label space as index tensors: which slots form a group, and which hold the same concept."""

import numpy as np
import torch
from torch import Tensor

from hf_vqa.concepts.label_space import YES_NO_GROUP, LabelSpace
from hf_vqa.models.layers.tables import IndexTables

TILE = 32  # slots of one group that share a matrix product


class SlotTable(IndexTables):
    """Eq. 3's groups, laid out one after another, with sums and softmaxes within each.

    Example:
        SlotTable(LabelSpace({"color": ["red", "blue"], "tool": ["saw"]})).log_softmax(torch.zeros(1, 3))
    """

    group_of: Tensor  # (slots,)
    senses: Tensor  # (slots, senses): every slot of the same concept, padded with -1
    is_visual: Tensor  # (groups,): all but yes/no
    tile_groups: Tensor  # (tiles,)
    tile_slots: Tensor  # (tiles * TILE,); a group's last tile is filled with slot 0
    tile_places: Tensor  # (slots,) each one's place in `tile_slots`

    def __init__(self, space: LabelSpace) -> None:
        sizes = np.array([len(concepts) for concepts in space.groups.values()])
        starts, tiles = sizes.cumsum() - sizes, -(-sizes // TILE)
        group_of = np.repeat(np.arange(len(sizes)), sizes)
        places = np.arange(len(group_of)) + (TILE * (tiles.cumsum() - tiles) - starts)[group_of]
        tile_slots = np.zeros(TILE * tiles.sum(), np.int64)
        tile_slots[places] = np.arange(len(places))
        concepts = [concept for of_group in space.groups.values() for concept in of_group]
        slots_of: dict[str, list[int]] = {}
        for slot, concept in enumerate(concepts):
            slots_of.setdefault(concept, []).append(slot)
        most = max(map(len, slots_of.values()))
        super().__init__(
            group_of=group_of,
            senses=np.array([(slots_of[concept] + [-1] * most)[:most] for concept in concepts]),
            is_visual=np.array([name != YES_NO_GROUP for name in space.groups]),
            tile_groups=np.repeat(np.arange(len(sizes)), tiles),
            tile_slots=tile_slots,
            tile_places=places,
        )
        self.groups, self.slots = len(sizes), len(concepts)
        self.group_ids = {name: at for at, name in enumerate(space.groups)}
        self.yes_no = int(starts[self.group_ids[YES_NO_GROUP]]) if YES_NO_GROUP in self.group_ids else None

    def spread(self, of_groups: Tensor) -> Tensor:
        """(rows, groups) to (rows, slots)."""
        return of_groups.gather(1, self.group_of.expand(of_groups.shape[0], -1))

    def logsumexp(self, scores: Tensor) -> Tensor:
        """(rows, slots) to (rows, groups). A score more than 80 below its row's best counts as 80 below."""
        top = scores.detach().amax(-1, keepdim=True)
        masses = scores.new_zeros(scores.shape[0], self.groups)
        return masses.scatter_add(1, self.group_of.expand_as(scores), (scores - top).clamp(min=-80).exp()).log() + top

    def log_softmax(self, scores: Tensor) -> Tensor:
        """The segmented softmax: over each group's slots apart."""
        return scores - self.spread(self.logsumexp(scores))

    def concept_totals(self, values: Tensor) -> Tensor:
        """(rows, slots), where each slot gets the sum over its concept's senses."""
        firsts = self.senses[:, 0].expand_as(values)
        return torch.zeros_like(values).scatter_add(1, firsts, values).gather(1, firsts)

    def with_yes_no(self, scores: Tensor, yes_no: Tensor) -> Tensor:
        """(rows, slots), with the (rows, 2) scores of the yes/no group in their slots."""
        return scores if self.yes_no is None else scores.slice_scatter(yes_no, 1, self.yes_no, self.yes_no + 2)

    def true_pairs(self, labels: np.ndarray) -> Tensor:
        """For the collator: each question and group, but yes/no, that holds one of its labels, as one number."""
        labels = labels.reshape(len(labels), -1)
        slots = np.where(labels[..., None] >= 0, self.arrays["senses"][labels.clip(0)], -1)
        groups = self.arrays["group_of"][slots]
        pairs = np.arange(len(labels))[:, None, None] * self.groups + groups
        wanted = np.unique(pairs[(slots >= 0) & self.arrays["is_visual"][groups]])
        return torch.from_numpy(wanted if len(wanted) else pairs.ravel()[:1])  # the loss needs one to index
