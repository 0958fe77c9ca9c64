"""The fast, batched code against the papers' equations, written out for one question at a time."""

import math
from typing import NamedTuple

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import binary_cross_entropy, elu, normalize, relu

from hf_vqa.concepts.label_space import LabelSpace
from hf_vqa.models import MODELS
from hf_vqa.models.classifier.configuration import label_fields
from hf_vqa.models.dag import anchoring, losses, recognizers
from hf_vqa.models.layers.photos import PhotoGrid, PhotoLayout
from hf_vqa.models.layers.questions import INPUT_LENGTH
from hf_vqa.models.layers.recurrence import PrefixTree, read_tree
from hf_vqa.vision.regions import Regions

GROUPS = {"color": ["red", "orange", "blue"], "yes/no": ["yes", "no"], "fruit": ["kiwi", "orange"], "tool": ["saw"]}
SLOTS = [(group, concept) for group, concepts in GROUPS.items() for concept in concepts]
QUESTIONS = [[2, 3, 4], [2, 3, 5, 6, 7], [8], [2, 3], [9, 1, 4, 4], [7, 7]]
PHOTO_INDEX = [1, 0, 1, 2, 1, 0]
VOTES = [{"red": 1}, {"orange": 0.9, "blue": 0.3}, {"no": 1}, {"kiwi": 0.6, "yes": 0.6}, {}, {"saw": 1}]
AS_PUBLISHED = {"objective": "paper", "question_shortcut": False, "recognizer_sees_question": False}


def random_model(name, groups=GROUPS, **settings):
    sizes = {"feature_size": 7, "hidden_size": 6, "word_size": 5, "vocab_size": 10, "word_vectors": "none"}
    sizes |= {"candidates": 3, "candidate_size": 4} if name == "dag" else {}
    torch.manual_seed(0)
    model = MODELS[name](MODELS[name].config_class(**sizes | label_fields(LabelSpace(groups)) | settings))
    for tensor in model.state_dict().values():  # several layers start from zero, which would hide faults
        tensor.normal_(0, 0.2)
    if model.config.is_anchored:
        model.question_encoders[0].anchors[0] = 0  # padding has no anchor
    return model.eval()


@pytest.fixture
def photos():
    generator = torch.Generator().manual_seed(1)
    return [(torch.randn(k, 7, generator=generator), torch.rand(k, 4, generator=generator)) for k in (4, 2, 5)]


def padded(rows, filler):
    return torch.tensor([[*row, *[filler] * (max(map(len, rows)) - len(row))] for row in rows])


def forward(model, photos, **more):
    return model(*Regions.stack(photos), torch.tensor(PHOTO_INDEX), padded(QUESTIONS, 0), **more)


def collated(model, photos, **more):
    """With the indices that save work."""
    columns = {name: values.numpy() for name, values in {"input_ids": padded(QUESTIONS, 0), **more}.items()}
    return model(**model.collate(Regions.stack(photos), np.array(PHOTO_INDEX), columns))


both_ways = pytest.mark.parametrize("run", [forward, collated])


def labels_for(model):
    return {
        "labels": padded([[model.config.label2id[answer] for answer in votes] for votes in VOTES], -100),
        "answer_weights": padded([list(votes.values()) for votes in VOTES], 0.0),
    }


def examples(model, photos):
    """Yields each question's regions x and their boxes, and its words h and summary q from torch's own layer."""
    owner = model.networks[0].grounding if model.config.model_type == "dag" else model
    encoder = owner.question_encoder
    for ids, at in zip(QUESTIONS, PHOTO_INDEX, strict=True):
        features, boxes = photos[at]
        x = INPUT_LENGTH * normalize(normalize(features) - owner.centring.mean)
        e = encoder.embedding.weight[ids]
        if model.config.is_anchored:
            e = e + encoder.projection(INPUT_LENGTH * encoder.anchors[ids])
        h = encoder.recurrence(e)[0]
        q = h[-1]
        if encoder.backwards:
            back = encoder.backwards(e.flip(0))[0]
            h, q = torch.cat([h, back.flip(0)], 1), torch.cat([q, back[-1]])
        yield x, boxes, h + e if model.config.is_anchored and e.shape == h.shape else h, q


def plain_mac(cells, x, h, q):
    """Returns the last step's attention and memory."""
    k, m = cells.knowledge(x), cells.first_memory.weight[0]
    for u_i in cells.step_questions:
        q_i = u_i(elu(cells.question(q)))
        b = torch.cat([cells.control_score(q_i * h_s) for h_s in h]).softmax(0)
        c = sum(b_s * h_s for b_s, h_s in zip(b, h, strict=True))
        w_1, _, w_2 = cells.interaction
        interactions = [w_2(elu(w_1(torch.cat([k_n * cells.read_memory(m), k_n])))) for k_n in cells.read_knowledge(k)]
        a = torch.cat([cells.read_score(elu(i_n * c)) for i_n in interactions]).softmax(0)
        m = cells.write(torch.cat([m, sum(a_n * k_n for a_n, k_n in zip(a, k, strict=True))]))
    return a, m


class PlainDag(NamedTuple):
    alpha: torch.Tensor
    groups: dict  # group to p(z | q, v)
    concepts: dict  # group to {slot: p(y | v, z)}


def plain_dag(model, x, boxes, h, q):
    """Section III-B. Eq. 4 also has a scale and a term for the box."""
    config, model = model.config, model.networks[0]
    grounding = model.grounding.attention
    if config.grounding == "mac":
        alpha, _ = plain_mac(grounding.cells, x, h, q)
    else:
        keys = [grounding.regions(x_i) + grounding.boxes(2 * box - 1) for x_i, box in zip(x, boxes, strict=True)]
        f_att = torch.stack([grounding.scale * relu(key) @ relu(grounding.question(q)) for key in keys])  # eq. 4
        alpha = f_att.exp() / f_att.exp().sum()  # eq. 5
    v = sum(alpha_i * x_i for alpha_i, x_i in zip(alpha, x, strict=True))  # eq. 6
    f_g = relu(model.grounding.fuse_regions(v)) * relu(model.grounding.fuse_question(q))  # eq. 7
    f_g = torch.cat([f_g, q]) if config.question_shortcut else f_g
    p_z = (
        model.group_output(f_g).sigmoid() if config.objective == "paper" else model.group_output(f_g).softmax(0)
    )  # eq. 8
    seen = f_g if config.recognizer_sees_question else v
    concepts = {group: plain_recognizer(model, z, group, seen) for z, group in enumerate(GROUPS)}
    concepts["yes/no"] = dict(zip(SLOTS[3:5], model.yes_no(f_g).softmax(0), strict=True))
    return PlainDag(alpha, dict(zip(GROUPS, p_z, strict=True)), concepts)


def plain_anchored_dag(model, x, boxes, h, q, ids):
    """The same, with each word and each concept also compared with the regions through its anchor."""
    networks, grounding = model.networks[0], model.networks[0].grounding
    attention, matching, concept_anchors = grounding.attention, grounding.matching, networks.anchoring
    words = grounding.question_encoder.anchors[ids]
    match = torch.stack([torch.stack([10 * a @ matching.to_anchors(x_i) / INPUT_LENGTH for x_i in x]) for a in words])
    keys = [attention.regions(x_i) + attention.boxes(2 * box - 1) for x_i, box in zip(x, boxes, strict=True)]
    f_att = torch.stack([attention.scale * relu(key) @ relu(attention.question(q)) for key in keys])
    alpha = (f_att + sum((matching.gates(h_s)[0] + 0.3) * m for h_s, m in zip(h, match, strict=True))).softmax(0)
    v = sum(alpha_i * x_i for alpha_i, x_i in zip(alpha, x, strict=True))
    f_g = relu(grounding.fuse_regions(v)) * relu(grounding.fuse_question(q))
    largest = max(range(len(x)), key=lambda i: (boxes[i, 2] - boxes[i, 0]) * (boxes[i, 3] - boxes[i, 1]))
    for h_s, m in zip(h, match, strict=True):
        statistics = torch.stack([m.max(), m[largest], m.mean(), m @ alpha])
        f_g = f_g + relu(matching.word_roles(h_s)) * matching.statistics(statistics) / 3
    f_g = torch.cat([f_g, q])
    query = normalize(matching.to_anchors(v), dim=0) + 0.02 * concept_anchors.expectation(f_g)
    query = query + sum(matching.gates(h_s)[1] * a for h_s, a in zip(h, words, strict=True)) / 2
    fits = torch.stack([anchoring.ANCHOR_SCALE * query @ anchor for anchor in concept_anchors.slot_anchors])
    gain = anchoring.FIRST_GROUP_GAIN + anchoring.SCALAR_RATE * concept_anchors.group_gain.weight[0, 0]
    scores, concepts = [], {}
    for z, group in enumerate(GROUPS):
        own = [at for at, slot in enumerate(SLOTS) if slot[0] == group]
        in_sight = gain * (fits + networks.recognizer.slot_output.bias)[own].logsumexp(0)
        scores.append(networks.group_output(f_g)[z] + in_sight * (group != "yes/no"))
        trust = (anchoring.SCALAR_RATE * concept_anchors.scales.weight[z, 0]).exp()
        concepts[group] = plain_recognizer(networks, z, group, f_g, trust * fits[own])
    concepts["yes/no"] = dict(zip(SLOTS[3:5], networks.yes_no(f_g).softmax(0), strict=True))
    return PlainDag(alpha, dict(zip(GROUPS, torch.stack(scores).softmax(0), strict=True)), concepts)


def plain_recognizer(model, z, group, v, name_fits=0):
    kind, layers = model.config.recognizer, model.recognizer
    if kind.endswith("-label"):
        logits = layers.slot_output(layers.hidden[0](torch.cat([v, layers.group_embedding.weight[z]])).tanh())
        p = logits.softmax(0) if kind == "single-label" else (logits - math.log(len(SLOTS))).sigmoid()
        return dict(zip(SLOTS, p, strict=True))
    w_h, b_h = (tensor.split(model.config.candidate_size) for tensor in layers.candidates.parameters())
    h = [(w @ v + b).tanh() for w, b in zip(w_h, b_h, strict=True)]  # eq. 10
    r = (recognizers.SHARING_GAIN * layers.sharing.weight[z]).softmax(0) if kind == "shared" else torch.eye(len(h))[z]
    h_o = sum(r_i * h_i for r_i, h_i in zip(r, h, strict=True))  # eq. 11
    own = [at for at, slot in enumerate(SLOTS) if slot[0] == group]
    p = (layers.slot_output.weight[own] @ h_o + layers.slot_output.bias[own] + name_fits).softmax(0)  # eq. 12
    return {SLOTS[at]: p_y for at, p_y in zip(own, p, strict=True)}


def plain_scores(config, plain):
    """Eq. 9 takes the best group; the joint objective considers all."""
    groups = [max(plain.groups, key=plain.groups.get)] if config.objective == "paper" else GROUPS
    nothing = torch.tensor(0.0)
    return torch.stack([max(plain.groups[z] * plain.concepts[z].get(slot, nothing) for z in groups) for slot in SLOTS])


def plain_loss(config, plain, votes):
    """Section III-C: the recognizer is fed each true group."""
    if config.objective == "joint":
        p = {y: sum(plain.groups[z] * plain.concepts[z][z, y] for z in GROUPS if y in GROUPS[z]) for y in votes}
        return sum(-vote / sum(votes.values()) * p[y].log() for y, vote in votes.items())
    z_targets = {z: min(1, sum(votes.get(y, 0) for y in concepts)) for z, concepts in GROUPS.items()}
    l_z = sum(binary_cross_entropy(plain.groups[z], torch.tensor(float(t))) for z, t in z_targets.items() if votes)
    l_y = 0
    for z in filter(z_targets.get, GROUPS):
        for (group, y), p in plain.concepts[z].items():
            target = torch.tensor(float(votes.get(y, 0) * (group == z)))
            l_y += -target * p.log() if config.recognizer == "single-label" else binary_cross_entropy(p, target)
    return config.group_loss_weight * l_z + l_y


def assert_same_loss_and_gradients(model, fast, plain):
    torch.testing.assert_close(fast, plain, rtol=1e-4, atol=1e-5)
    of_fast, of_plain = (
        torch.autograd.grad(loss, [*model.parameters()], materialize_grads=True) for loss in (fast, plain)
    )
    torch.testing.assert_close(of_fast, of_plain, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"word_vectors": "anchors"},
        {"word_vectors": "anchors", "word_size": 6},
        {"word_vectors": "anchors", "anchor_size": 9},
        {"recognizer_sees_question": False},
        AS_PUBLISHED,
        AS_PUBLISHED | {"grounding": "mac"},
        *(AS_PUBLISHED | {"recognizer": kind} for kind in ("unshared", "single-label", "multi-label")),
    ],
    ids=str,
)
@both_ways
def test_dag_follows_equations_4_to_12_and_its_loss(settings, run, photos):
    model = random_model("dag", **settings)
    output, total = run(model, photos, **labels_for(model)), 0
    for at, example in enumerate(examples(model, photos)):
        is_anchored = model.config.is_anchored
        plain = plain_anchored_dag(model, *example, QUESTIONS[at]) if is_anchored else plain_dag(model, *example)
        scores = plain_scores(model.config, plain)
        torch.testing.assert_close(output.attention[at, : len(plain.alpha)], plain.alpha)
        torch.testing.assert_close(output.group_logits[at].exp(), torch.stack(list(plain.groups.values())))
        torch.testing.assert_close(output.logits[at].exp(), scores)
        assert list(GROUPS)[output.group[at]] == SLOTS[scores.argmax()][0]
        total += plain_loss(model.config, plain, VOTES[at])
    assert_same_loss_and_gradients(model, output.loss, total / len(QUESTIONS))


def test_the_published_recognizer_cannot_hear_the_question(photos):
    one_region = [(features[:1], boxes[:1]) for features, boxes in photos]
    for settings, is_deaf in [(AS_PUBLISHED, True), ({}, False)]:
        colours = forward(random_model("dag", **settings), one_region, groups=torch.zeros(6, dtype=torch.long)).logits
        assert torch.allclose(colours[0], colours[2], atol=1e-5) == is_deaf  # two questions on one photo


@pytest.mark.parametrize("candidates", [2, 3])
def test_ranking_every_group_at_once_equals_recognising_in_each(photos, candidates):
    groups = {f"group {z}": [f"concept {z} {y}" for y in range(size)] for z, size in enumerate([1, 31, 32, 33, 70])}
    model = random_model("dag", groups, word_vectors="anchors", candidates=candidates)
    output = forward(model, photos)
    each = [forward(model, photos, groups=torch.full((6,), z)).logits + output.group_logits[:, [z]] for z in range(5)]
    torch.testing.assert_close(output.logits, torch.stack(each).amax(0))


def test_a_gradient_reaches_the_regions(photos):
    photos[0][0].requires_grad_()
    model = random_model("dag")
    with_gradient = forward(model, photos, **labels_for(model)).loss
    assert torch.autograd.grad(with_gradient, photos[0][0])[0].abs().sum() > 0
    with torch.no_grad():
        torch.testing.assert_close(forward(model, photos, **labels_for(model)).loss, with_gradient)


def test_the_order_of_the_regions_does_not_matter(photos):
    model = random_model("dag", word_vectors="anchors")
    photos = [(features, torch.cat([boxes[:, :2] / 2, 0.5 + boxes[:, 2:] / 2], 1)) for features, boxes in photos]
    reversed_photos = [(features.flip(0), boxes.flip(0)) for features, boxes in photos]
    torch.testing.assert_close(forward(model, reversed_photos).logits, forward(model, photos).logits)


def plain_baseline(model, x, boxes, h, q):
    if model.config.model_type == "mac":
        _, m = plain_mac(model.cells, x, h, q)
        asked = model.output_question(q)
        return model.slot_output(elu(model.hidden[1](torch.cat([m, asked, m * asked]))))

    def linear(layer, inputs):
        gain, direction = layer.parametrizations.weight.parameters()
        return gain * direction / direction.square().sum().sqrt() @ inputs + layer.bias

    asked = relu(linear(model.attend_question, q))
    a = torch.cat([linear(model.attention_score, relu(linear(model.attend_regions, x_n)) * asked) for x_n in x])
    v = sum(a_n * x_n for a_n, x_n in zip(a.softmax(0), x, strict=True))
    joint = relu(linear(model.fuse_regions, v)) * relu(linear(model.fuse_question, q))
    return linear(model.slot_output, relu(linear(model.hidden[0], joint)))


@pytest.mark.parametrize("sigmoid_loss", [False, True])
@pytest.mark.parametrize("name", ["mac", "bottom-up"])
@both_ways
def test_the_baselines_follow_their_equations(name, sigmoid_loss, run, photos):
    model = random_model(name, sigmoid_loss=sigmoid_loss)
    output, total = run(model, photos, **labels_for(model)), 0
    for at, example in enumerate(examples(model, photos)):
        logits, targets = plain_baseline(model, *example), torch.zeros(len(SLOTS))
        for answer, vote in VOTES[at].items():
            targets[model.config.label2id[answer]] = vote
        p = (logits - math.log(len(SLOTS))).sigmoid() if sigmoid_loss else logits.softmax(0)
        torch.testing.assert_close(output.logits[at].exp(), p)
        total += (
            binary_cross_entropy(p, targets, reduction="sum") if sigmoid_loss else -normalize(targets, 1, 0) @ p.log()
        )
    assert_same_loss_and_gradients(model, output.loss, total / len(QUESTIONS))


@pytest.mark.parametrize("name", ["dag", "bottom-up", "mac", "question-only"])
def test_labels_are_taken_as_ids_or_as_soft_targets(name, photos):
    model, ids = random_model(name), torch.tensor([0, 1, 4, 5, 2, 7])
    by_id = forward(model, photos, labels=ids)
    torch.testing.assert_close(by_id.logits, forward(model, photos).logits)
    torch.testing.assert_close(forward(model, photos, labels=torch.eye(len(SLOTS))[ids]).loss, by_id.loss)
    sparse = labels_for(model)
    dense = torch.zeros(6, len(SLOTS)).scatter_add(1, sparse["labels"].clamp(min=0), sparse["answer_weights"])
    torch.testing.assert_close(forward(model, photos, labels=dense).loss, forward(model, photos, **sparse).loss)
    assert forward(model.train(), photos, labels=torch.full((6,), -100)).loss == 0


@pytest.mark.parametrize("name", ["dag", "bottom-up", "mac"])
def test_a_model_in_bf16_gives_nearly_the_same_scores(name, photos):
    model = random_model(name, word_vectors="anchors")
    exact = forward(model, photos).logits.exp()
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(forward(model, photos).logits.exp(), exact, rtol=0, atol=0.05)
    torch.testing.assert_close(forward(model.bfloat16(), photos).logits.exp().float(), exact, rtol=0, atol=0.05)


def test_the_grounding_loss_follows_the_squared_overlap_and_ignores_rows_without_a_box():
    boxes = torch.tensor([[0, 0, 1, 1], [0, 0, 0.5, 1], [0.5, 0, 1, 1]]).expand(2, 3, 4)
    attention, targets = torch.tensor([[0.2, 0.5, 0.3]] * 2), torch.tensor([[0, 0, 0.5, 1], [0, 0, 0, 0]])
    expected = -(0.2 * math.log(0.2) + 0.8 * math.log(0.5))  # the overlaps are 0.5, 1 and 0
    assert losses.grounding_loss(attention, boxes, targets).item() == pytest.approx(expected, abs=1e-4)


@given(st.lists(st.lists(st.integers(1, 3), min_size=1, max_size=5), min_size=1, max_size=8))
def test_reading_shared_openings_once_equals_torchs_gru(questions):
    torch.manual_seed(0)
    gru, embedded = torch.nn.GRU(4, 3, batch_first=True), torch.randn(4, 4)
    tree = PrefixTree.of(padded(questions, 0).numpy(), np.zeros(len(questions), int), 1)
    words = read_tree(gru, embedded[tree.words], tree)[tree.node_at]
    for at, ids in enumerate(questions):
        torch.testing.assert_close(words[at, : len(ids)], gru(embedded[ids])[0])


@given(st.lists(st.integers(0, 2), min_size=1, max_size=9))
def test_each_question_meets_its_own_photo(photo_index):
    torch.manual_seed(0)
    of_questions, of_photos = torch.randn(len(photo_index), 2, 4), torch.randn(3, 4, 5)
    for grid in (None, PhotoGrid.of(np.array(photo_index), 3)):
        layout = PhotoLayout(torch.tensor(photo_index), grid)
        torch.testing.assert_close(layout.matmul(of_questions, of_photos), of_questions @ of_photos[photo_index])
