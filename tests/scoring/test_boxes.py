import numpy as np
import torch

from hf_vqa.scoring.boxes import box_iou


def test_arrays_and_tensors_agree_with_counting_pixels():
    corners = np.sort(np.random.default_rng(0).integers(0, 9, (30, 2, 2)), axis=1)
    boxes = corners.reshape(-1, 4)  # some are empty
    pixels = [{(x, y) for x in range(x1, x2) for y in range(y1, y2)} for x1, y1, x2, y2 in boxes]
    expected = [[len(first & second) / max(len(first | second), 1) for second in pixels] for first in pixels]
    for given in (boxes, boxes / 8, torch.tensor(boxes / 8)):
        overlaps = box_iou(given[:, None], given)
        assert type(overlaps) is type(given)
        np.testing.assert_allclose(np.asarray(overlaps), expected)
