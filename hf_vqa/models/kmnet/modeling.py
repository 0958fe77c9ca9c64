from collections.abc import Iterator, Mapping, Sequence
from copy import copy, deepcopy
from dataclasses import asdict, dataclass
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from transformers.utils import ModelOutput, cached_file, can_return_tuple

from hf_vqa.data.generator.suitability import is_offensive
from hf_vqa.knowledge.facts import Fact
from hf_vqa.knowledge.layouts import KINDS, Query, parse_layout
from hf_vqa.models.base import Answer, Corpus, VqaModel
from hf_vqa.models.kmnet.answers import ANSWERS_FOR_CHOICES, among, no_answer, ranked_answers
from hf_vqa.models.kmnet.building import Survey, question_tokenizer, survey
from hf_vqa.models.kmnet.configuration import LISTS, KmNetConfig
from hf_vqa.models.kmnet.decoding import decode_parses
from hf_vqa.models.kmnet.detections import Detections
from hf_vqa.models.kmnet.estimator import IGNORED, Estimate, QueryEstimator
from hf_vqa.models.kmnet.grammar import entry_keys
from hf_vqa.models.kmnet.lexicon import Lexicon
from hf_vqa.models.kmnet.memory import FILES, Facts, Layer, Memory
from hf_vqa.models.kmnet.parsing import best_layout
from hf_vqa.models.kmnet.plans import LayoutParse, given_parse
from hf_vqa.models.kmnet.processing import KmNetProcessor
from hf_vqa.models.kmnet.routes import Router
from hf_vqa.models.kmnet.scope import calls_for_knowledge
from hf_vqa.models.kmnet.visual import EntryAttention, View, VisualModule, VisualQueries
from hf_vqa.models.layers.transfer import Array, on_device, on_host
from hf_vqa.models.processing import Row
from hf_vqa.models.vocabulary import UNKNOWN_ID, words_of
from hf_vqa.runtime.calls import checked_question
from hf_vqa.vision.regions import Regions
from hf_vqa.vision.text_anchors import has_text_tower, text_anchors

_HUB_OPTIONS = ("cache_dir", "force_download", "local_files_only", "revision", "subfolder", "token")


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
    config: KmNetConfig
    config_class = KmNetConfig
    training_defaults: ClassVar[dict[str, Any]] = {"min_steps": 1500, "questions_per_photo": 6}

    def __init__(self, config: KmNetConfig) -> None:
        super().__init__(config)
        self.lexicon = Lexicon(config)
        self.memory = Memory()
        self.estimator = QueryEstimator(config, self.lexicon)
        self.entry_attention = EntryAttention(config, self.lexicon)
        self.visual = VisualModule(config, self.lexicon)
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
        labels: Array | None = None,
        referents: Array | None = None,
        visual_steps: Array | None = None,
        shown_things: Array | None = None,
        top_k: int = 1,
    ) -> KmNetOutput:
        """Takes the processor's columns: `characters` to answer, or the columns after it to learn."""
        regions, photo_index = Regions(region_features, region_boxes, region_mask), on_host(photo_index)
        estimate = self.estimator(input_ids if attention_mask is None else input_ids * attention_mask.bool())
        if characters is not None and labels is None:
            rows = [{"question": "".join(map(chr, row[row >= 0]))} for row in on_host(characters)]
            return KmNetOutput(None, estimate.shapes, self._answer(estimate, regions, photo_index, rows, top_k))
        if labels is None or referents is None or visual_steps is None or shown_things is None:
            raise TypeError("pass all that the processor gives, from a call or from encode_for_training")
        view = self.entry_attention(regions)
        loss = estimate.loss(on_device(labels, self.device))
        loss = loss + self.entry_attention.loss(view, photo_index, on_host(shown_things))
        loss = loss + self._referent_loss(estimate, on_host(referents)[:, 0])
        loss = loss + self._visual_loss(view, estimate, photo_index, on_host(visual_steps))
        return KmNetOutput(loss, estimate.shapes)

    def _referent_loss(self, estimate: Estimate, referents: np.ndarray) -> Tensor:
        questions = np.flatnonzero(referents != IGNORED)
        scores = self.entry_attention.referents(estimate.summary[on_device(questions, self.device)])
        return functional.nll_loss(scores, on_device(referents[questions], self.device), reduction="sum") / len(
            referents
        )

    def _visual_loss(self, view: View, estimate: Estimate, photo_index: np.ndarray, steps: np.ndarray) -> Tensor:
        """Every query is given its true entries, so all depths make one batch."""
        if steps.max() < 0:
            return view.keys.new_zeros(())
        steps = steps.reshape(len(steps), -1, 5)
        question, depth = np.nonzero(steps[..., 0] >= 0)
        kind, is_last, subject, relation, object_ = steps[question, depth].T
        ends = on_device(np.stack([subject, object_], 1), self.device)
        maps = view.maps[on_device(photo_index[question, None], self.device), :, ends]
        queries = VisualQueries(question, kind, is_last, relation)
        things, relations = self.visual(view, estimate.summary, photo_index, queries, view.things[ends], maps)
        asks_relation = kind == KINDS.index("ab")
        wanted_things = np.where(asks_relation, IGNORED, np.where(kind == KINDS.index("rb"), subject, object_))
        wanted = (things, wanted_things), (relations, np.where(asks_relation, relation, IGNORED))
        first, second = (functional.nll_loss(x, on_device(y, self.device), reduction="sum") for x, y in wanted)
        return (first + second) / len(steps)

    @torch.no_grad()
    def answer(
        self, processor: Any, regions: Regions, photo_index: np.ndarray, rows: Sequence[Row], top_k: int = 1
    ) -> list[list[Answer]]:
        """A row that has a `layout` is answered by that layout."""
        estimate = self.estimator(processor.input_ids([row["question"] for row in rows]))
        if not any(row.get("choices") for row in rows):
            return self._answer(estimate, regions, photo_index, rows, top_k)
        results = self._answer(estimate, regions, photo_index, rows, max(top_k, ANSWERS_FOR_CHOICES))
        return [among(answers, row.get("choices"))[:top_k] for answers, row in zip(results, rows, strict=True)]

    @torch.no_grad()
    def _answer(
        self, estimate: Estimate, regions: Regions, photo_index: np.ndarray, rows: Sequence[Row], top_k: int
    ) -> list[list[Answer]]:
        parses = decode_parses([row["question"] for row in rows], estimate, self.lexicon, self.memory)
        parses = [
            given_parse(parse_layout(row["layout"])) if row.get("layout") else parse
            for row, parse in zip(rows, parses, strict=True)
        ]
        detections = Detections(
            self.entry_attention, regions, photo_index, estimate.summary, self.lexicon, self.config
        )
        found = Router(self.visual, detections, self.memory, top_k).run(parses)
        return [
            ranked_answers(routes, top_k, detections)
            if routes
            else [no_answer(best_layout(parse, self.lexicon, self.memory) if parse.plans else None)]
            for routes, parse in zip(found, parses, strict=True)
        ]

    @torch.no_grad()
    def _parse(self, processor: KmNetProcessor, questions: Sequence[str]) -> list[LayoutParse]:
        return decode_parses(questions, self.estimator(processor.input_ids(questions)), self.lexicon, self.memory)

    def parse(self, processor: KmNetProcessor, questions: Sequence[str]) -> list[Query]:
        """The query estimator's layouts, from the words alone."""
        return [best_layout(parse, self.lexicon, self.memory) for parse in self._parse(processor, questions)]

    def knows_about(self, processor: KmNetProcessor, question: str) -> bool:
        """Whether the question calls for knowledge, of a kind that this model has. It needs no photo."""
        (parse,) = self._parse(processor, [checked_question(question)])
        return calls_for_knowledge(question, parse, self.lexicon, self.memory)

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

    def _with_memory(self, memory: Memory) -> Self:
        model = copy(self)
        model.memory = memory
        return model

    @classmethod
    def for_corpus(cls, corpus: Corpus, settings: Mapping[str, Any]) -> tuple[Self, KmNetProcessor]:
        config = KmNetConfig.from_settings(
            settings,
            features=asdict(corpus.spec),
            feature_size=corpus.region_sample.shape[1],
            is_anchored=has_text_tower(corpus.spec),
            vocab_size=2,
            **dict.fromkeys(LISTS),
        )
        model, processor = cls._sized(config, survey(corpus, config), corpus, Memory())
        attention, keys = model.entry_attention, model.lexicon.things.keys[1:]
        attention.region_centring.fit(corpus.region_sample)
        if config.is_anchored and keys:
            attention.text_centring.fit(text_anchors(corpus.spec)(keys))
        model._anchor(keys)
        return model, processor

    @torch.no_grad()
    def grown(self, processor: KmNetProcessor, corpus: Corpus) -> tuple[Self, KmNetProcessor]:
        config = deepcopy(self.config)
        found = survey(corpus, config)
        found = found._replace(words=list(dict.fromkeys([*words_of(processor.tokenizer)[2:], *found.words])))
        model, processor = self._sized(config, found, corpus, self.memory)
        model.estimator.encoder.embedding.weight[:] = self.estimator.encoder.embedding.weight[UNKNOWN_ID]
        model.inherit(self, {})
        # New scene things go before the other things, so anchors move.
        old_ids, new_ids = self.lexicon.things.ids, model.lexicon.things.ids
        model.entry_attention.anchors[[new_ids[key] for key in old_ids]] = self.entry_attention.anchors[1:].cpu()
        model._anchor([key for key in new_ids if key not in old_ids])
        return model, processor

    @classmethod
    def _sized(cls, config: KmNetConfig, found: Survey, corpus: Corpus, memory: Memory) -> tuple[Self, KmNetProcessor]:
        tokenizer = question_tokenizer(found.words)
        config.update({"vocab_size": len(tokenizer), "things_from": None, **found.lists})  # no local path is saved
        model = cls(config)
        decent = (fact for fact in map(Fact._make, corpus.facts()) if not is_offensive(fact))
        model.memory = Memory(Layer(chain(memory.shipped.base, decent), False), memory.added)
        processor = KmNetProcessor(tokenizer, asdict(config.feature_spec))
        processor.use_labels(model.lexicon, found.scenes)
        return model, processor

    def _anchor(self, keys: list[str]) -> None:
        if self.config.is_anchored and keys:
            attention, ids = self.entry_attention, [self.lexicon.things.ids[key] for key in keys]
            attention.anchors[ids] = attention.text_centring(text_anchors(self.config.feature_spec)(keys))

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
        (loaded[0] if isinstance(loaded, tuple) else loaded).memory = Memory.load(*files)
        return loaded
