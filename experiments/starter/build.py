"""Makes starter-dag: `python experiments/starter/build.py DATA PARSER.safetensors DETECTOR.safetensors OUT`.

It joins the trained parser and detector to frozen BLIP, and fits the few dozen numbers that weigh them.
"""

import sys
from collections import defaultdict
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from questions import asked_by_people, made_from_answers, made_from_boxes, with_choices, wordings
from safetensors.torch import load_file
from scipy.optimize import minimize
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from hf_vqa.concepts.building import curated_label_space
from hf_vqa.inference.evaluation import photos_for
from hf_vqa.models import DagConfig, DagModel
from hf_vqa.models.classifier.configuration import label_fields
from hf_vqa.models.dag.new_concepts import spelt_out
from hf_vqa.models.dag.running import observations
from hf_vqa.models.vocabulary import word_tokenizer
from hf_vqa.runtime.answering import confidence_clues, likeliest
from hf_vqa.runtime.contrast import exact_likelihoods, name_leaves, on_average_photo, tree_of
from hf_vqa.runtime.examining import PhotoQuestion, examine
from hf_vqa.runtime.logits import log_softmax
from hf_vqa.runtime.looking import premise_clues
from hf_vqa.runtime.observing import Observation, ballot_in_tree
from hf_vqa.runtime.voting import ballot_of
from hf_vqa.runtime.weighing import EvidenceWeights
from hf_vqa.training.building import classifier_processor
from hf_vqa.vision.packing import padded
from hf_vqa.vision.spec import FUSION_BACKBONE, RESOLUTION, FeatureSpec

Examples = list[tuple[dict, Observation]]
TEACHING = {"hidden_size": 256, "word_size": 128, "dropout": 0.3, "feature_dropout": 0.4, "answer_prior": 0}
TEACHING |= {"candidates": 2, "candidate_size": 256}


def assembled(parser_file: str, detector_file: str) -> DagModel:
    parser, detector, space = load_file(parser_file), load_file(detector_file), curated_label_space()
    detector_size, attention_maps = detector["locator.maps.weight"].shape
    sizes = {"parser_size": len(parser["norm.weight"]), "detector_size": detector_size}
    sizes |= {"parser_layers": sum(name.endswith("fading") for name in parser), "attention_maps": attention_maps}
    spec, sizes["patches"] = asdict(FeatureSpec.for_backbone(FUSION_BACKBONE)), 1 + (RESOLUTION // 16) ** 2
    config = DagConfig(grounding="pretrained", word_vectors="none", features=spec, evidence=sizes, **TEACHING)
    config.update(label_fields(space) | spelt_out(config, space))
    model = DagModel(config).eval().requires_grad_(False)
    for module, weights in [(model.evidence.parser, parser), (model.evidence.detector, detector)]:
        module.load_state_dict({name: tensor.half() for name, tensor in weights.items()})  # as they will ship
    return model


def observed(model: DagModel, rows: list[dict]) -> Examples:
    photos = photos_for(model, rows)
    seen = observations(model, [row | {"patches": photos.patches(photos.number(row))} for row in rows])
    return list(zip(rows, seen, strict=True))


def fit(model: DagModel, name: str, loss: Callable[[EvidenceWeights], float], decay: float = 1e-4) -> None:
    """Fits one field of the evidence's weights. They are so few that differences serve as gradients."""
    weights = model.evidence.weights()
    shape = getattr(weights, name).shape

    def tried(values: np.ndarray) -> EvidenceWeights:
        return weights._replace(**{name: values.reshape(shape)})

    best = minimize(lambda it: loss(tried(it)) + decay * it @ it, np.zeros(shape).ravel(), method="L-BFGS-B").x
    print(f"{name}: loss {loss(weights):.3f} to {loss(tried(best)):.3f}", best.round(2).tolist(), flush=True)
    model.evidence.set_weights(tried(best))


def cross_entropy(log_odds: np.ndarray, truth: np.ndarray, weight: float = 1) -> float:
    return np.mean(weight * truth * np.logaddexp(0, -log_odds) + (1 - truth) * np.logaddexp(0, log_odds))


def fit_premises(model: DagModel, made: Examples, real: Examples) -> None:
    """People ask about what they see, so their questions' premises hold. Absent ones are made up, a third as many."""
    examples = [(it, row["is_absent"]) for row, it in made if "is_absent" in row] + [(it, False) for _, it in real]
    clues = [
        (premise_clues(it.findings.parse, it.findings.detections), flag)
        for it, flag in examples
        if it.findings.parse.premises
    ]
    inputs = np.concatenate([of_row for of_row, _ in clues], 1)
    absent = np.array([flag for of_row, flag in clues for _ in of_row.T])
    inputs[1:, absent] = np.random.default_rng(0).choice(inputs[1:, ~absent], absent.sum(), axis=1)
    fit(model, "premise", lambda it: cross_entropy(it.absence(*inputs), absent, (~absent).sum() / absent.sum() / 3))


def fit_trust(model: DagModel, examples: Examples) -> None:
    encoder, cases = model.runtime().encoder, defaultdict(list)
    for row, observation in examples:
        if (ballot := ballot_of(observation.findings)) and row["answer"] in ballot.answers:
            leaves, likelihoods, votes = ballot_in_tree(encoder, ballot, tree_of(observation.outputs))
            if right := [leaves.index(leaf) for leaf in name_leaves(encoder, row["answer"]) if leaf in leaves]:
                cases[ballot.vote, len(leaves), right[0]].append((log_softmax(likelihoods), votes))
    stacked, count = {key: np.array(it).swapaxes(0, 1) for key, it in cases.items()}, sum(map(len, cases.values()))
    fit(
        model,
        "trust",
        lambda it: -sum(it.weighed(vote, *own)[:, right].sum() for (vote, _, right), own in stacked.items()) / count,
    )


def fit_contrast(model: DagModel, rows: list[dict]) -> None:
    """The first of each row's choices is right."""
    photos = photos_for(model, rows)
    patches = [photos.patches(photos.number(row)) for row in rows]
    model.evidence.average_photo.copy_(torch.stack([it.features for it in patches]).float().mean(0).half())
    asked = [PhotoQuestion(it, row["question"], tuple(row["choices"])) for it, row in zip(patches, rows, strict=True)]
    dag = model.runtime()
    outputs, _ = examine(dag.encoder, asked)
    exact = np.array([exact_likelihoods(dag.encoder, *it) for it in zip(asked, outputs, strict=True)])
    usual = np.array(on_average_photo(dag, asked))
    fit(model, "contrast", lambda it: -it.contrasted(exact, usual)[:, 0].mean())


def prior_inputs(examples: Examples) -> list[torch.Tensor]:
    _, leaves, likelihoods = zip(*(observation.outputs for _, observation in examples), strict=True)
    return [torch.from_numpy(padded(leaves, -1)), torch.from_numpy(padded(likelihoods, 0))]


def fit_prior(model: DagModel, examples: Examples) -> None:
    inputs, slots = prior_inputs(examples), torch.tensor([model.slots_of[row["answer"]][0] for row, _ in examples])
    numbers = model.prior.numbers.weight.requires_grad_()
    optimizer = torch.optim.LBFGS([numbers], max_iter=40, line_search_fn="strong_wolfe")

    def step() -> torch.Tensor:
        optimizer.zero_grad()
        loss = torch.nn.functional.nll_loss(model.prior(*inputs, model.table), slots) + 1e-4 * numbers.square().sum()
        loss.backward()
        return loss

    optimizer.step(step)
    print("prior:", numbers.requires_grad_(False).flatten().tolist(), flush=True)


def fit_wording(model: DagModel, familiar: list[str], unfamiliar: list[str]) -> None:
    words = normalize(model.runtime().encoder.mean_embeddings([*familiar, *unfamiliar]))
    fitted = LogisticRegression(C=100, class_weight="balanced", max_iter=200)
    fitted.fit(words, np.arange(len(words)) >= len(familiar))
    model.evidence.set_weights(model.evidence.weights()._replace(wording=np.append(fitted.coef_, fitted.intercept_)))


def fit_confidence(model: DagModel, examples: Examples) -> None:
    dag, clues, right = model.runtime(), [], []
    priors = model.prior(*prior_inputs(examples), model.table).exp().numpy()
    for (row, observation), of_slots in zip(examples, priors, strict=True):
        scores = likeliest(dag, row, of_slots, observation, 1)
        clues.append(confidence_clues(dag, row["question"], observation, scores))
        right.append(scores[0][0] == row["answer"])
    inputs, truth = [*map(np.array, zip(*clues, strict=True))], np.array(right)
    decay = 3e-3  # chosen on GQA's validation rows
    fit(model, "confidence", lambda it: cross_entropy(it.calibrated(*inputs), truth), decay)


if __name__ == "__main__":
    torch.manual_seed(0)
    data, model = Path(sys.argv[1]), assembled(*sys.argv[2:4])
    people, made = asked_by_people(data), list(made_from_boxes(data))
    real = [*people["coco"], *people["daquar"], *made_from_answers(people["daquar"])]
    print({name: len(rows) for name, rows in people.items()}, "and made from boxes:", len(made))
    fit_contrast(model, list(with_choices(people["coco"], model.label_space)))
    fit_premises(model, observed(model, made), observed(model, people["coco"]))
    fit_trust(model, observed(model, [*made, *real]))
    # The other answers are mostly DAQUAR's lists and its own spellings, which say little of when the model is wrong.
    known = observed(model, [row for row in real if row["answer"] in model.slots_of])
    fit_prior(model, known)
    fit_wording(model, *wordings(data))
    fit_confidence(model, known)
    model.save_pretrained(sys.argv[4])
    classifier_processor(model, word_tokenizer([])).save_pretrained(sys.argv[4])
