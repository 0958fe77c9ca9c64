"""From a grid of boxes to distinct ones. Each is x1, y1, x2, y2, as fractions of the photo."""

import torch
from torch import Tensor

from hf_vqa.scoring.boxes import box_iou

SAME_THING = 0.5  # the IoU at which PASCAL VOC and COCO take two boxes for one
TINY = 1e-8


def cell_centres(side: int, device: torch.device) -> Tensor:
    """(side * side, 2): x and y, row by row."""
    steps = (torch.arange(side, device=device) + 0.5) / side
    return torch.stack(torch.meshgrid(steps, steps, indexing="xy"), -1).flatten(0, 1)


def merge_duplicates(boxes: Tensor, scores: Tensor, keep: int) -> tuple[Tensor, Tensor, Tensor]:
    """Non-maximum suppression with box voting (Gidaris and Komodakis 2015), for a fixed number of rounds.

    Takes (rows, cells, 4) boxes and their positive (rows, cells) scores. Returns the winners' (rows, keep) cells,
    their (rows, keep, 4) boxes and their (rows, keep) votes, which are 0 once a row has run out of boxes.
    """
    winners, ballots = [], []
    for _ in range(keep):
        winner = scores.argmax(1, keepdim=True)
        overlap = box_iou(boxes.gather(1, winner[..., None].expand(-1, -1, 4)), boxes).scatter(1, winner, 1.0)
        taken = scores * (overlap >= SAME_THING)
        scores = scores - taken
        winners.append(winner)
        ballots.append(taken)
    votes = torch.stack(ballots, 1)  # (rows, keep, cells)
    weights = (votes / votes.amax(-1, keepdim=True).clamp(min=TINY)).square()
    merged = (weights[..., None] * boxes[:, None]).sum(2) / weights.sum(-1, keepdim=True).clamp(min=TINY)
    return torch.cat(winners, 1), merged.clamp(0, 1), votes.sum(-1)
