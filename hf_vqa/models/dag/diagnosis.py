"""Marks for each of DAG's three networks alone, as in the paper's Tables V and VIII."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from hf_vqa.models.processing import Row
from hf_vqa.scoring.boxes import box_iou
from hf_vqa.scoring.summary import row_score
from hf_vqa.text.normalisation import canonical_answer
from hf_vqa.vision.regions import Regions


def diagnose(
    model: Any, processor: Any, regions: Regions, photo_index: np.ndarray, rows: Sequence[Row]
) -> list[dict[str, float]]:
    """Group and recognition need an answer in the label space; grounding needs a `target_box`.

    Recognition is scored with the true group given. Grounding is right when the attended region overlaps the target
    at least half as well as the best region does, since fixed windows seldom fit a small object closely. A detector's
    box must have an IoU of 0.5.
    """
    output = model.run(processor, regions, photo_index, rows)
    likelihoods, group_ids = output.group_logits.cpu().numpy(), model.table.group_ids
    senses = [
        [group_ids[name] for name in model.label_space.groups_of(canonical_answer(row["answer"]))] for row in rows
    ]
    true_groups = [
        max(of_row, key=scores.__getitem__, default=0) for of_row, scores in zip(senses, likelihoods, strict=True)
    ]
    recognised = (
        model.run(processor, regions, photo_index, rows, groups=np.array(true_groups)).logits.argmax(-1).tolist()
    )

    targets = torch.tensor([row.get("target_box") or [0.0] * 4 for row in rows])
    if model.prior is None:
        overlaps = box_iou(regions.region_boxes.cpu()[photo_index], targets[:, None])  # (questions, regions)
        attended = overlaps.gather(1, output.attention.argmax(-1, keepdim=True).cpu())[:, 0]
        is_grounded = attended >= overlaps.amax(-1) / 2
    else:
        boxes = [best["box"] or [0.0] * 4 for best, *_ in model.answer(processor, regions, photo_index, rows)]
        is_grounded = box_iou(torch.tensor(boxes), targets) >= 0.5

    marks: list[dict[str, float]] = [{} for _ in rows]
    for at, row in enumerate(rows):
        if row.get("target_box"):
            marks[at]["grounding"] = float(is_grounded[at])
        if senses[at]:
            if not model.config.given_group:
                marks[at]["group"] = float(likelihoods[at].argmax() in senses[at])
            score = row_score(row, model.slots[recognised[at]][1])
            marks[at] |= {"recognition": score, f"recognition of {model.config.group_names[true_groups[at]]}": score}
    return marks
