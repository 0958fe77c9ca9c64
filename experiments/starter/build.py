"""Makes starter-dag: `python experiments/starter/build.py DATA PARSER.safetensors DETECTOR.safetensors OUT`.

It joins the trained parser and detector to frozen BLIP, and fits the few dozen numbers that weigh them.
"""

import sys
from collections.abc import Callable, Iterable
from dataclasses import asdict
from pathlib import Path

import torch
from questions import asked_by_people, made_from_answers, made_from_boxes, with_choices
from safetensors.torch import load_file
from torch.nn import functional

from hf_vqa.concepts.building import curated_label_space
from hf_vqa.inference.evaluation import photos_for
from hf_vqa.models import DagConfig, DagModel
from hf_vqa.models.classifier.configuration import label_fields
from hf_vqa.models.dag.answering import confidence_clues, frozen_columns, likeliest
from hf_vqa.models.dag.contrast import exact_likelihoods, name_leaves, on_average_photo, tree_of
from hf_vqa.models.dag.looking import premise_clues
from hf_vqa.models.dag.new_concepts import spelt_out
from hf_vqa.models.dag.observing import Observation, ballot_in_tree, observe
from hf_vqa.models.dag.voting import ballot_of
from hf_vqa.models.vocabulary import word_tokenizer
from hf_vqa.training.building import classifier_processor
from hf_vqa.vision.fusion import fusion_encoder
from hf_vqa.vision.fusion_outputs import PhotoQuestion, fusion_outputs
from hf_vqa.vision.spec import FUSION_BACKBONE, RESOLUTION, FeatureSpec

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


def observed(model: DagModel, rows: list[dict]) -> list[tuple[dict, Observation]]:
    photos = photos_for(model, rows)
    observations = observe(model, [row | {"patches": photos.patches(photos.number(row))} for row in rows])
    return list(zip(rows, observations, strict=True))


def fit(name: str, module: torch.nn.Module, loss: Callable[[], torch.Tensor], decay: float = 1e-4) -> None:
    parameters = list(module.requires_grad_().parameters())
    optimizer = torch.optim.LBFGS(parameters, max_iter=40, line_search_fn="strong_wolfe")

    def step() -> torch.Tensor:
        optimizer.zero_grad()
        value = loss() + decay * sum(parameter.square().sum() for parameter in parameters)
        value.backward()
        return value

    before = float(optimizer.step(step).detach())
    module.requires_grad_(False)
    print(
        f"{name}: loss {before:.3f} to {loss():.3f}",
        [it.double().round(decimals=2).tolist() for it in parameters],
        flush=True,
    )


def fit_premises(
    model: DagModel, made: Iterable[tuple[dict, Observation]], real: Iterable[tuple[dict, Observation]]
) -> None:
    """People ask about what they see, so their questions' premises hold. Absent ones are made up, a third as many."""
    examples = [(it, row["is_absent"]) for row, it in made if "is_absent" in row] + [(it, False) for _, it in real]
    clues = [
        (premise_clues(it.findings.parse, it.findings.detections), flag)
        for it, flag in examples
        if it.findings.parse.premises
    ]
    inputs = torch.cat([of_row for of_row, _ in clues], 1)
    absent = torch.tensor([float(flag) for of_row, flag in clues for _ in of_row.T])
    weight = (1 - absent).sum() / absent.sum() / 3
    inputs[1:, absent > 0] = inputs[1:, absent == 0][:, torch.randint(int((absent == 0).sum()), (int(absent.sum()),))]
    fit(
        "premise",
        model.evidence.premise,
        lambda: functional.binary_cross_entropy_with_logits(
            model.evidence.absence(*inputs), absent, pos_weight=weight
        ),
    )


def fit_trust(model: DagModel, examples: Iterable[tuple[dict, Observation]]) -> None:
    encoder, cases = fusion_encoder(model.config.feature_spec, model.device), []
    for row, observation in examples:
        if (ballot := ballot_of(observation.findings)) and row["answer"] in ballot.answers:
            tree = tree_of(observation.outputs)
            leaves, likelihoods, votes = ballot_in_tree(encoder, ballot, tree)
            if right := [leaves.index(leaf) for leaf in name_leaves(encoder, row["answer"]) if leaf in leaves]:
                cases.append((ballot.vote, likelihoods.log_softmax(0), votes, right[0]))
    print("ballots:", {vote.name: sum(case[0] is vote for case in cases) for vote in {case[0] for case in cases}})
    fit(
        "trust",
        model.evidence.trust,
        lambda: -sum(model.evidence.weighed(*case[:3])[case[3]] for case in cases) / len(cases),
    )


def fit_contrast(model: DagModel, rows: list[dict]) -> None:
    """The first of each row's choices is right."""
    encoder, photos = fusion_encoder(model.config.feature_spec, model.device), photos_for(model, rows)
    patches = [photos.patches(photos.number(row)) for row in rows]
    model.evidence.average_photo.copy_(torch.stack([it.features for it in patches]).float().mean(0).half())
    asked = [PhotoQuestion(it, row["question"], tuple(row["choices"])) for it, row in zip(patches, rows, strict=True)]
    exact = torch.stack(
        [exact_likelihoods(encoder, *it) for it in zip(asked, fusion_outputs(encoder, asked), strict=True)]
    )
    usual = torch.stack(on_average_photo(model, encoder, asked))
    fit("contrast", model.evidence.contrast, lambda: -model.evidence.contrasted(exact, usual)[:, 0].mean())


def priors(model: DagModel, examples: list[tuple[dict, Observation]]) -> torch.Tensor:
    columns = classifier_processor(model, word_tokenizer([])).pad(frozen_columns([it for _, it in examples]))
    return model.prior(*(torch.from_numpy(columns[name]) for name in ("name_leaves", "name_likelihoods")), model.table)


def fit_prior(model: DagModel, examples: list[tuple[dict, Observation]]) -> None:
    known = [example for example in examples if example[0]["answer"] in model.slots_of]
    slots = torch.tensor([model.slots_of[row["answer"]][0] for row, _ in known])
    fit("prior", model.prior.numbers, lambda: functional.nll_loss(priors(model, known), slots))


def fit_confidence(model: DagModel, examples: list[tuple[dict, Observation]]) -> None:
    clues, right = [], []
    for (row, observation), of_slots in zip(examples, priors(model, examples).exp(), strict=True):
        scores = likeliest(model, of_slots, observation, 0.0, 1)
        clues.append(confidence_clues(row["question"], observation, scores))
        right.append(float(scores[0][0] == row["answer"]))
    inputs, targets = [*map(torch.stack, zip(*clues, strict=True))], torch.tensor(right)
    fit(
        "confidence",
        model.evidence.confidence,
        lambda: functional.binary_cross_entropy_with_logits(model.evidence.calibrated(*inputs), targets),
        decay=3e-3,  # chosen on GQA's validation rows
    )


if __name__ == "__main__":
    torch.manual_seed(0)
    data, model = Path(sys.argv[1]), assembled(*sys.argv[2:4])
    people, made = asked_by_people(data), list(made_from_boxes(data))
    real = [*people["coco"], *people["daquar"], *made_from_answers(people["daquar"])]
    print({name: len(rows) for name, rows in people.items()}, "and made from boxes:", len(made))
    fit_contrast(model, list(with_choices(people["coco"], model.label_space)))
    fit_premises(model, observed(model, made), observed(model, people["coco"]))
    fit_trust(model, observed(model, [*made, *real]))
    fit_prior(model, observed(model, real))
    fit_confidence(model, observed(model, real))
    model.save_pretrained(sys.argv[4])
    classifier_processor(model, word_tokenizer([])).save_pretrained(sys.argv[4])
