"""Both starters behind one door: DAG answers, and KM-net is asked too where it could be surer."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from hf_vqa.choosing import chosen, is_worth_asking_kmnet
from hf_vqa.errors import InputError
from hf_vqa.models.base import Answer
from hf_vqa.models.loading import load_model
from hf_vqa.models.processing import Row
from hf_vqa.pretrained import loaded_once
from hf_vqa.runtime.scores import calibrated
from hf_vqa.vision.regions import Regions

DAG, KMNET = "starter-dag", "starter-kmnet"


@loaded_once(2)
def _starter_kmnet(device: torch.device) -> tuple[Any, Any]:
    model, processor = load_model(KMNET)
    return model.to(device), processor


class AutomaticModel:
    """Stands in for the starter DAG wherever a model answers. Both starters read one encoding of a photo.

    Example:
        model, processor = load_model("starter-dag")
        answered = answer_rows(AutomaticModel(model).with_facts("facts.csv"), processor, rows, photos)
    """

    def __init__(self, dag: Any) -> None:
        self.dag = dag
        self.informed: Any = None  # KM-net, once it has been given facts

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "dag"), name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.dag(*args, **kwargs)

    def answer(
        self, processor: Any, regions: Regions, photo_index: np.ndarray, rows: Sequence[Row], top_k: int = 1
    ) -> list[list[Answer]]:
        results, has_facts = self.dag.answer(processor, regions, photo_index, rows, top_k), self.informed is not None
        if asked := [
            at for at, row in enumerate(rows) if is_worth_asking_kmnet(row["question"], results[at], has_facts)
        ]:
            starter, own_processor = _starter_kmnet(self.dag.device)
            kmnet = self.informed or starter
            others = kmnet.answer(own_processor, regions, photo_index[asked], [rows[at] for at in asked], top_k)
            for at, answers in zip(asked, others, strict=True):
                results[at] = chosen(results[at], calibrated(answers, kmnet.config.calibration), has_facts)
        return results

    @property
    def models(self) -> list[Any]:
        """Those that may differ from the starters."""
        return [self.dag, self.informed] if self.informed else [self.dag]

    def to(self, *args: Any, **kwargs: Any) -> Self:
        for model in self.models:
            model.to(*args, **kwargs)
        return self

    @property
    def facts(self) -> Iterable[tuple[str, str, str]]:
        return (self.informed or _starter_kmnet(self.dag.device)[0]).facts

    def with_facts(self, facts: Any) -> Self:
        model = copy(self)
        model.informed = (self.informed or _starter_kmnet(self.dag.device)[0]).with_facts(facts)
        return model

    def with_concepts(self, concepts: Mapping[str, Sequence[str]]) -> Self:
        model = copy(self)
        model.dag = self.dag.with_concepts(concepts)
        return model

    def save_pretrained(self, save_directory: str | Path, **kwargs: Any) -> None:
        self._only_dag().save_pretrained(save_directory, **kwargs)

    def push_to_hub(self, repo_id: str, **options: Any) -> str:
        return self._only_dag().push_to_hub(repo_id, **options)

    def _only_dag(self) -> Any:
        if self.informed:
            raise InputError(f'a folder holds one model. To save facts, give them to hf_vqa.pipeline("{KMNET}").')
        return self.dag


def load_automatic() -> tuple[AutomaticModel, Any]:
    """With DAG's processor. KM-net is loaded when it is first asked."""
    dag, processor = load_model(DAG)
    return AutomaticModel(dag), processor
