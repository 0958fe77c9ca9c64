"""SAN, MFH and FiLM against their papers' equations, written out for one question at a time."""

import pytest
import torch
from torch.nn.functional import conv2d, layer_norm, relu

from hf_vqa.models.baselines.film import kernel_taps
from hf_vqa.models.baselines.mfh import ROOT_EPSILON
from hf_vqa.models.layers.questions import INPUT_LENGTH
from hf_vqa.vision.windows import tiles
from tests.models.test_equations import assert_same_loss_and_gradients, both_ways, examples, random_model

LABELS = torch.tensor([0, 1, 4, 5, 2, 7])


def plain_san(model, x, boxes, h, q):
    v, u = [model.embed_regions(f_i).tanh() for f_i in x], q
    for layer in model.stack:
        p = torch.cat([layer.score((layer.regions.weight @ v_i + layer.query(u)).tanh()) for v_i in v]).softmax(0)
        u = sum(p_i * v_i for p_i, v_i in zip(p, v, strict=True)) + u
    return model.slot_output(u), p


def plain_mfh(model, x, boxes, h, q):
    p, o, k = model.config.order, model.config.hidden_size, model.config.factors

    def mfh(pooling, visual, question):
        z_exp, outputs = 1, []
        for u_x, v_y in zip(pooling.visual(visual).view(p, -1), pooling.question(question).view(p, -1), strict=True):
            z_exp = z_exp * u_x * v_y
            z = torch.stack([z_exp[at * k : (at + 1) * k].sum() for at in range(o)])
            z = z / (z.abs() + ROOT_EPSILON).sqrt()  # sign(z) |z|^0.5
            outputs.append(INPUT_LENGTH * z / z.norm())
        return torch.cat(outputs)

    def attend(layers, keys, values):
        maps = torch.stack([layers[2](relu(layers[0](key))) for key in keys]).softmax(0).T
        return torch.cat([sum(a * value for a, value in zip(row, values, strict=True)) for row in maps]), maps

    y, _ = attend(model.word_glimpses, h, h)
    seen, maps = attend(model.region_glimpses, [mfh(model.attention_pooling, x_n, y) for x_n in x], x)
    return model.slot_output(mfh(model.answer_pooling, seen, y)), maps.mean(0)


def plain_film(model, x, boxes, h, q):
    """The paper's convolutional network, on (channels, rows, columns) maps."""
    side = round(len(x) ** 0.5)

    def convolved(layer, maps, size):
        kernel = layer.weight.unflatten(1, (size, size, -1)).permute(0, 3, 1, 2)
        return conv2d(maps, kernel, layer.bias, padding=size // 2)

    def normalised(maps):
        return layer_norm(maps.movedim(0, -1), [len(maps)]).movedim(-1, 0)

    coordinates = (2 * boxes - 1).T.unflatten(1, (side, side))
    f = relu(normalised(convolved(model.stem, x.T.unflatten(1, (side, side)), 3)))
    for block, (change, beta) in zip(
        model.blocks, model.generator(q).view(len(model.blocks), 2, -1, 1, 1), strict=True
    ):
        f = relu(convolved(block.projection, torch.cat([f, coordinates]), 1))
        f = f + relu((1 + change) * normalised(convolved(block.convolution, f, 3)) + beta)
    f = normalised(convolved(model.widen, torch.cat([f, coordinates]), 1)).flatten(1)
    shares = f.argmax(1).bincount(minlength=len(x)) / len(f)
    return model.slot_output(relu(model.hidden[0](relu(f).amax(1)))), shares


@pytest.mark.parametrize(
    ("name", "plain", "settings"),
    [("san", plain_san, {}), ("mfh", plain_mfh, {"order": 3, "factors": 2}), ("film", plain_film, {"channels": 5})],
    ids=["san", "mfh", "film"],
)
@both_ways
def test_a_baseline_follows_its_paper(name, plain, settings, run):
    model = random_model(name, **settings)
    assert isinstance(model.question_encoder.recurrence, torch.nn.GRU if name == "film" else torch.nn.LSTM)
    grids = [(torch.randn(side**2, 7), torch.tensor(tiles(side))) for side in (2, 4, 1)]
    output, losses = run(model, grids, labels=LABELS), []
    for at, example in enumerate(examples(model, grids)):
        logits, attention = plain(model, *example)
        torch.testing.assert_close(output.logits[at], logits.log_softmax(0), atol=1e-4, rtol=1e-4)
        torch.testing.assert_close(output.attention[at, : len(attention)], attention, atol=1e-4, rtol=1e-4)
        losses.append(-logits.log_softmax(0)[LABELS[at]])
    assert_same_loss_and_gradients(model, output.loss, torch.stack(losses).mean())


def test_off_a_grid_a_kernel_reads_the_regions_that_lie_a_step_away():
    left, right, upper_right, padding = [0, 0, 0.5, 1], [0.5, 0, 1, 1], [0.5, 0, 1, 0.5], [0.5, 0, 1, 1]
    taps = kernel_taps(torch.tensor([[left, right, upper_right, padding]]), torch.tensor([[True] * 3 + [False]]))
    expected = torch.zeros(9, 4)
    expected[4, 0], expected[5, 1], expected[5, 2] = 1, 2 / 3, 1 / 3
    torch.testing.assert_close(taps[0, 0], expected)
