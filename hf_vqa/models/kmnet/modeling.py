"""KM-net as a transformers model."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn
from transformers.utils import ModelOutput, cached_file, can_return_tuple

from hf_vqa.knowledge.facts import Fact
from hf_vqa.knowledge.layouts import Query, parse_layout
from hf_vqa.knowledge.sentences import TextModel
from hf_vqa.models.base import Answer, VqaModel
from hf_vqa.models.kmnet.answers import ranked_answers
from hf_vqa.models.kmnet.configuration import KmNetConfig
from hf_vqa.models.kmnet.dag_sight import as_patches
from hf_vqa.models.kmnet.estimator import QueryEstimator
from hf_vqa.models.kmnet.grammar import entry_keys
from hf_vqa.models.kmnet.learner import ROUTE_NUMBERS, AnswerLearner, final_answer_loss, gated, reaching, route_columns
from hf_vqa.models.kmnet.lexicon import Lexicon
from hf_vqa.models.kmnet.memory import FILES, FactMemory, Facts
from hf_vqa.models.kmnet.parsing import best_layout
from hf_vqa.models.kmnet.processing import KmNetProcessor
from hf_vqa.models.kmnet.ranker import CLUES, RouteRanker
from hf_vqa.models.kmnet.reader import FactReader
from hf_vqa.models.kmnet.retrieval import Library
from hf_vqa.models.kmnet.routes import Candidates
from hf_vqa.models.kmnet.searching import SEARCHED_AT_ONCE, estimate_of, parses_of, search
from hf_vqa.models.kmnet.step_losses import referent_loss, visual_loss
from hf_vqa.models.kmnet.visual import EntryAttention, VisualModule
from hf_vqa.models.layers.gate import QuestionGate
from hf_vqa.models.layers.transfer import Array, on_device, on_host
from hf_vqa.models.processing import Columns, Row, flatten
from hf_vqa.recent import Recent
from hf_vqa.text.normalisation import lenient_answer
from hf_vqa.text.stems import split
from hf_vqa.vision.blip import fusion_encoder
from hf_vqa.vision.packing import pad_ragged
from hf_vqa.vision.regions import Regions

_HUB_OPTIONS = ("cache_dir", "force_download", "local_files_only", "revision", "subfolder", "token")
REMEMBERED = 2048  # questions whose routes are kept, so that validating after each epoch does not search again


@dataclass
class KmNetOutput(ModelOutput):
    """
    Args:
        loss: The mean over questions, when labels are given.
        shape_logits: (questions, shapes) log-probabilities of `grammar.SHAPES`.
        answers: Without labels, each question's answers with their evidence, best first.
    """

    loss: Tensor | None = None
    shape_logits: Tensor | None = None
    answers: list[list[Answer]] | None = None


class KmNetModel(VqaModel):
    """The Knowledge-routed Modular Network (Cao et al. 2019): parse a question into queries, and run them.

    The visual module is eq. 1 on region features, or DAG. Facts are matched by their words, or also by a pretrained
    `reader`. The `ranker` scores each route against "no answer", and the `learner` adds what a plain table taught.

    Example:
        model, processor = load_model("starter-kmnet")
        output = model(**processor(images="cup.jpg", text="What here is used for drinking?"))
    """

    config: KmNetConfig
    config_class = KmNetConfig
    training_defaults: ClassVar[dict[str, Any]] = {"min_steps": 1500, "questions_per_photo": 6}
    _keys_to_ignore_on_load_missing: ClassVar[list[str]] = [r"^ranker\."]  # format 1 had none, and gets the first

    def __init__(self, config: KmNetConfig) -> None:
        super().__init__(config)
        self.lexicon = Lexicon(config)
        self.memory = FactMemory()
        has_regions = config.knows_layouts and not config.dag
        self.reader = FactReader(**config.reader) if config.reader else None
        self.estimator: Any = QueryEstimator(config, self.lexicon) if config.knows_layouts else None
        self.entry_attention: Any = EntryAttention(config, self.lexicon) if has_regions else None
        self.visual: Any = VisualModule(config, self.lexicon) if has_regions else None
        self.ranker = RouteRanker()
        self.learner = AnswerLearner(config, self.lexicon) if config.taught_size else None
        self.gates: Any = nn.ModuleList(QuestionGate(config.feature_size) for _ in range(config.taught_rounds))
        self.post_init()

    @can_return_tuple
    def forward(
        self,
        region_features: Tensor,
        region_boxes: Tensor,
        region_mask: Tensor,
        photo_index: Array,
        input_ids: Array,
        attention_mask: Tensor | None = None,
        characters: Array | None = None,
        patches: Tensor | None = None,
        labels: Array | None = None,
        referents: Array | None = None,
        visual_steps: Array | None = None,
        shown_things: Array | None = None,
        route_numbers: Array | None = None,
        route_clues: Array | None = None,
        route_reaches: Array | None = None,
        plain_answers: Array | None = None,
        top_k: int = 1,
    ) -> KmNetOutput:
        """Takes the processor's `characters` to answer. To learn, it takes `training_columns`.

        Those are `labels` and the next three for questions with layouts, or the four after them for answers alone.
        """
        regions, photo_index = Regions(region_features, region_boxes, region_mask), on_host(photo_index)
        ids = on_device(input_ids if attention_mask is None else input_ids * attention_mask.bool(), self.device)
        if route_reaches is not None:
            reaches, plain = on_device([route_reaches, plain_answers], self.device)
            scores = self._taught_scores(regions, photo_index, ids, route_numbers, route_clues)
            return KmNetOutput(final_answer_loss(scores, reaches.bool(), plain[:, 0]))
        if characters is not None and labels is None:
            photos = None if patches is None else [*map(as_patches, patches)]
            rows: list[Row] = [
                {"question": "".join(map(chr, row[row >= 0])), "patches": photos and photos[at]}
                for row, at in zip(on_host(characters), photo_index, strict=True)
            ]
            estimate = estimate_of(self, ids, [row["question"] for row in rows])
            answers = self._answer(ids, regions, photo_index, rows, top_k)
            return KmNetOutput(None, estimate and estimate.shapes, answers)
        if labels is None or referents is None or visual_steps is None or shown_things is None:
            raise TypeError("pass all that the processor gives, or all of the model's training_columns")
        estimate, view = self.estimator(ids), self.entry_attention(regions)
        loss = estimate.loss(on_device(labels, self.device))
        loss = loss + self.entry_attention.loss(view, photo_index, on_host(shown_things))
        loss = loss + referent_loss(self.entry_attention, estimate.summary, on_host(referents)[:, 0])
        loss = loss + visual_loss(self.visual, view, estimate.summary, photo_index, on_host(visual_steps))
        return KmNetOutput(loss, estimate.shapes)

    def _taught_scores(
        self, regions: Regions, photo_index: np.ndarray, ids: Tensor, numbers: Any, clues: Any
    ) -> Tensor:
        """From padded rows of `route_columns`."""
        assert self.learner is not None
        numbers, clues = (on_device(rows, self.device) for rows in (numbers, clues))
        numbers, clues = numbers.unflatten(1, (-1, ROUTE_NUMBERS)), clues.unflatten(1, (-1, len(CLUES)))
        return self.learner(regions, on_device(photo_index, self.device), ids, numbers, clues, self.ranker(clues))

    @torch.no_grad()
    def training_columns(self, processor: Any, rows: Sequence[Row]) -> Columns:
        """To learn from answers, each row has its photo's `regions`. Routes are found once, by the frozen parts."""
        if self.learner is None:
            return processor.encode_for_training(rows)
        columns: dict[str, list] = {"route_numbers": [], "route_clues": [], "route_reaches": []}
        for batch in (rows[start : start + SEARCHED_AT_ONCE] for start in range(0, len(rows), SEARCHED_AT_ONCE)):
            regions = Regions.stack([row["regions"] for row in batch]).to(self.device)
            ids = on_device(processor.input_ids([row["question"] for row in batch]), self.device)
            found = self.candidates(ids, regions, np.arange(len(batch)), [{**row, "layout": None} for row in batch])
            reaches = [[*reaching(it, row["answer"]), 0] for it, row in zip(found, batch, strict=True)]
            for name, values in (route_columns(found, self.lexicon) | {"route_reaches": reaches}).items():
                columns[name] += values
        return columns | {
            "input_ids": [processor.word_ids(split(row["question"])) for row in rows],
            "plain_answers": [[self.lexicon.plain_answers.ids.get(lenient_answer(row["answer"]), 0)] for row in rows],
        }

    def answer(
        self, processor: Any, regions: Regions, photo_index: np.ndarray, rows: Sequence[Row], top_k: int = 1
    ) -> list[list[Answer]]:
        """A row that has a `layout` is answered by that layout."""
        ids = on_device(processor.input_ids([row["question"] for row in rows]), self.device)
        return self._answer(ids, regions, photo_index, rows, top_k)

    @torch.no_grad()
    def _answer(
        self, ids: Tensor, regions: Regions, photo_index: np.ndarray, rows: Sequence[Row], top_k: int
    ) -> list[list[Answer]]:
        found = self.candidates(ids, regions, photo_index, rows)
        counts = [len(it.routes) for it in found]
        clues = on_device(np.concatenate([it.clues for it in found]), self.device)
        scores = ranked = np.split(on_host(self.ranker(clues).float()), np.cumsum(counts)[:-1])
        if self.learner is not None:
            columns = zip(route_columns(found, self.lexicon).values(), (0, 0.0), strict=True)
            padded = [pad_ragged(*flatten(values, filler), filler) for values, filler in columns]
            taught = on_host(self._taught_scores(regions, photo_index, ids, *padded))
            scores = [np.delete(row, slice(count, max(counts) + 1)) for row, count in zip(taught, counts, strict=True)]
        if self.gates:
            words = self.mean_embeddings([row["question"] for row in rows])
            shares = torch.stack([gate(words) for gate in self.gates]).amax(0).sigmoid().tolist()
            for it, of_routes in zip(found, ranked, strict=True):
                of_routes[[route.steps[-1].is_recalled for route in it.routes]] = -np.inf
            scores = [*map(gated, scores, ranked, shares)]
        in_scene_words = self.config.answers_in_scene_words
        return [
            ranked_answers(it, of_routes.astype(float), self.lexicon, top_k, row.get("choices"), in_scene_words)
            for it, of_routes, row in zip(found, scores, rows, strict=True)
        ]

    def mean_embeddings(self, questions: Sequence[str]) -> Tensor:
        """(questions, features): what the gates read."""
        return on_device(fusion_encoder(self.config.feature_spec, self.device).mean_embeddings(questions), self.device)

    @torch.no_grad()
    def candidates(self, ids: Tensor, regions: Regions, index: np.ndarray, rows: Sequence[Row]) -> list[Candidates]:
        """Each row's routes, with their clues. `index` tells its photo, and `ids` are its question's words."""
        keys = [row.get("patches") and (row["patches"].key, row["question"], row.get("layout")) for row in rows]
        found = {at: known for at, key in enumerate(keys) if key and (known := self._found.get(key))}
        new = [at for at in range(len(rows)) if at not in found]
        for places in (new[start : start + SEARCHED_AT_ONCE] for start in range(0, len(new), SEARCHED_AT_ONCE)):
            searched = search(self, ids[places], regions, index[places], [rows[at] for at in places])
            found |= zip(places, searched, strict=True)
        for at in filter(keys.__getitem__, new):
            self._found[keys[at]] = found[at]
        return [found[at] for at in range(len(rows))]

    @torch.no_grad()
    def parse(self, processor: KmNetProcessor, questions: Sequence[str]) -> list[Query]:
        """The query estimator's layouts, from the words alone."""
        estimate = estimate_of(self, on_device(processor.input_ids(questions), self.device), questions)
        return [best_layout(parse, self.lexicon, self.library) for parse in parses_of(self, estimate, questions)]

    def diagnose(
        self, processor: Any, regions: Regions, photo_index: np.ndarray, rows: Sequence[Row]
    ) -> list[dict[str, float]]:
        layouts = self.parse(processor, [row["question"] for row in rows])
        return [
            {"layout": float(entry_keys(layout) == entry_keys(parse_layout(row["layout"])))}
            if row.get("layout")
            else {}
            for row, layout in zip(rows, layouts, strict=True)
        ]

    @property
    def facts(self) -> Iterator[Fact]:
        """Added facts come first."""
        return iter(self.memory)

    def with_facts(self, facts: Facts) -> Self:
        """A model that also knows these facts, from a file or triplets. It shares this one's weights."""
        return self._with_memory(self.memory.with_facts(facts))

    def without_facts(self, facts: Facts) -> Self:
        """A model that lacks these facts, however they are worded. It shares this one's weights."""
        return self._with_memory(self.memory.without_facts(facts))

    def _with_memory(self, memory: FactMemory) -> Self:
        model = copy(self)
        model.memory = memory
        return model

    @property
    def memory(self) -> FactMemory:
        return self._memory

    @memory.setter
    def memory(self, memory: FactMemory) -> None:
        self._memory, self._library = memory, list[Library]()
        self._found: Recent[Any, Candidates] = Recent(REMEMBERED)

    def forget(self) -> None:
        """Drops the remembered routes and readings."""
        self._found.clear()
        if self.reader:
            self.reader.remembered.clear()

    @property
    def library(self) -> Library:
        """The facts' index, which is made on first use."""
        if not self._library:
            encoder = TextModel(**self.config.sentence_encoder) if self.config.sentence_encoder else None
            self._library.append(Library(self.memory, self.lexicon, encoder, self.device))
        return self._library[0]

    @property
    def answers_from_regions(self) -> bool:
        return bool(self.learner or self.visual)

    def parts(self) -> dict[str, list[nn.Parameter]]:
        """The ranker was trained with hard negatives, which a user's data lacks, so it stays as it is."""
        learning = [self.learner] if self.learner else [self.estimator, self.entry_attention, self.visual]
        return {"all": [parameter for module in learning for parameter in module.parameters()]}

    def learning_rate_factor(self, parameter_name: str) -> float:
        return 4.0 if "estimator." in parameter_name or parameter_name.endswith("_scales") else 1.0

    def save_editable_files(self, folder: Path) -> None:
        self.memory.save(folder)

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, *args: Any, **kwargs: Any) -> Any:
        options = {name: kwargs[name] for name in _HUB_OPTIONS if name in kwargs}
        loaded = super().from_pretrained(pretrained_model_name_or_path, *args, **kwargs)
        files = [
            cached_file(pretrained_model_name_or_path, name, _raise_exceptions_for_missing_entries=False, **options)
            for name in FILES
        ]
        (loaded[0] if isinstance(loaded, tuple) else loaded).memory = FactMemory.load(*files)
        return loaded
