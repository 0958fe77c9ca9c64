"""What every model offers, so that training and the pipeline know none by name.

Axes are named the same throughout: photos, regions, features, questions, words, hidden.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from shutil import copyfile, copymode
from tempfile import TemporaryDirectory
from typing import Any, ClassVar, Self

import numpy as np
import torch
from huggingface_hub.dataclasses import strict
from huggingface_hub.errors import StrictDataclassError
from torch import Tensor, nn
from transformers import AutoProcessor, PreTrainedConfig, PreTrainedModel
from transformers.utils import ModelOutput, cached_file

from hf_vqa.concepts.label_space import LabelSpace
from hf_vqa.errors import InputError, check_format_version
from hf_vqa.files.outputs import SavedPart
from hf_vqa.hub import CARD, push_model
from hf_vqa.knowledge.scene_graphs import SceneGraph
from hf_vqa.models.migration import RENAMED
from hf_vqa.models.processing import SHIM, TASK, Columns, Row, VqaProcessor
from hf_vqa.pretrained import quietly
from hf_vqa.runtime.scores import Answer
from hf_vqa.vision.regions import Regions
from hf_vqa.vision.spec import FeatureSpec

FORMAT_VERSION = 2

_CONFIG_FILES = SavedPart(("config.json", f"{SHIM}.py"), SHIM.encode())
_WEIGHT_FILES = SavedPart(("config.json", "model.safetensors*", "model-*.safetensors"), SHIM.encode())
_SHIM_SOURCE = '''"""Lets transformers load this model with trust_remote_code=True. Its code is in hf_vqa."""

try:
    {imports}
    from hf_vqa.pipelines import VqaPipeline
except ImportError as error:
    raise ImportError("This model needs the hf_vqa package, installed from its source repository.") from error
'''


@strict
class VqaConfig(PreTrainedConfig):
    """The settings that every model has.

    Example:
        config = AutoConfig.from_pretrained("my-model")

    Args:
        feature_size: Width of a region's features.
        features: How the features are made: the fields of a `FeatureSpec`.
        calibration: Slope and intercept that turn the best answer's log-odds into calibrated ones.
        learnt_photos: Short digests of the photos that it was trained on, joined; None if that was not recorded.
    """

    class_names: ClassVar[tuple[str, str]]  # of the model and its processor, which this config's package exports
    keys_to_ignore_at_inference: ClassVar[list[str]] = ["attention", "group_logits", "group", "answers"]

    format_version: int = FORMAT_VERSION
    feature_size: int = 768
    features: dict | None = None
    calibration: list | None = None
    learnt_photos: str | None = None

    @classmethod
    def from_dict(cls, config_dict: dict[str, Any], **kwargs: Any) -> Any:
        check_format_version("the model's config.json", config_dict.get("format_version"), FORMAT_VERSION)
        return super().from_dict(config_dict | {"format_version": FORMAT_VERSION}, **kwargs)

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any], **measured: Any) -> Self:
        """A config from a recipe's `settings`, where a misspelt name is an error, and from facts about the data."""
        allowed = sorted({item.name for item in fields(cls)} - {item.name for item in fields(VqaConfig)} - {*measured})
        if unknown := sorted(settings.keys() - allowed):
            raise InputError(f"{cls.model_type} has no setting {unknown[0]!r}. It has: {', '.join(allowed)}.")
        try:
            return cls(**settings, **measured)
        except StrictDataclassError as error:
            raise InputError(f"bad setting for {cls.model_type}: {' '.join(str(error).split())}") from None

    @property
    def feature_spec(self) -> FeatureSpec:
        return FeatureSpec(**(self.features or {"backbone": "unrecorded"}))

    @classmethod
    def register_for_auto_class(cls, auto_class: Any = None) -> None:
        """Does nothing. Loading through the shim calls this, and the next save would then copy our source files."""

    def shim_imports(self) -> list[str]:
        """The lines of a saved model's shim that give it this class, the model's and the processor's."""
        package = type(self).__module__.rpartition(".")[0]
        return [f"from {package} import {', '.join([type(self).__name__, *self.class_names])}"]

    def save_pretrained(self, save_directory: str | Path, **kwargs: Any) -> None:
        model, processor = self.class_names
        self.auto_map = {
            "AutoConfig": f"{SHIM}.{type(self).__name__}",
            "AutoModel": f"{SHIM}.{model}",
            "AutoModelForVisualQuestionAnswering": f"{SHIM}.{model}",
            "AutoProcessor": f"{SHIM}.{processor}",
        }
        self.custom_pipelines = {TASK: {"impl": f"{SHIM}.VqaPipeline", "pt": ["AutoModel"]}}
        Path(save_directory).mkdir(parents=True, exist_ok=True)
        shim = _SHIM_SOURCE.format(imports="\n    ".join(self.shim_imports()))
        with _CONFIG_FILES.replacing(Path(save_directory)):
            super().save_pretrained(save_directory, **kwargs)
            Path(save_directory, f"{SHIM}.py").write_text(shim, encoding="utf-8")


@dataclass
class VqaOutput(ModelOutput):
    """What a classifier's `forward` returns.

    Args:
        loss: The mean over questions, when labels are given.
        logits: (questions, answers) log-probabilities. DAG leaves them out of a training step.
        attention: (questions, regions), each row summing to one.
        group_logits: (questions, groups) log-probabilities.
        group: (questions,) the group of the best answer.
    """

    loss: Tensor | None = None
    logits: Tensor | None = None
    attention: Tensor | None = None
    group_logits: Tensor | None = None
    group: Tensor | None = None


@dataclass
class Corpus:
    """The training data, as a model sees it when it is built. Each function starts a fresh stream."""

    rows: Callable[[], Iterator[Row]]  # `has_photo` is added to the schema's columns
    spec: FeatureSpec
    region_sample: Tensor  # (regions, features) from training photos
    label_space: LabelSpace | None = None
    facts: Callable[[], Iterator[tuple[str, str, str]]] = field(default=lambda: iter(()))
    scene_graphs: Callable[[], Iterator[SceneGraph]] = field(default=lambda: iter(()))  # of training photos only


class VqaModel(PreTrainedModel):
    """`forward` takes the fields of `Regions`, `photo_index` (questions,) and the processor's encoded columns.

    Example:
        model, processor = load_model("starter-dag")
        output = model(**processor(images="cat.jpg", text="What animal is this?"))
    """

    config: VqaConfig
    main_input_name = "input_ids"
    input_modalities = ("image", "text")
    needs_photos: ClassVar[bool] = True
    training_defaults: ClassVar[dict[str, Any]] = {}  # where this model departs from the default recipe

    @property
    def answers_from_regions(self) -> bool:
        """False if `answer` reads only its rows' `patches`, which spares pooling them."""
        return True

    @classmethod
    def for_corpus(cls, corpus: Corpus, settings: Mapping[str, Any]) -> tuple[Self, VqaProcessor]:
        """An untrained model and its processor, sized for the corpus. `training.building` makes the classifiers."""
        raise NotImplementedError

    def grown(self, processor: Any, corpus: Corpus) -> tuple[Self, VqaProcessor]:
        """This trained model, extended with whatever is new in the corpus, for further training."""
        raise NotImplementedError

    @torch.no_grad()
    def inherit(self, earlier: "VqaModel", moved_rows: Mapping[str, Sequence[int]]) -> None:
        """Copies a smaller model's weights into this one's first rows.

        A tensor whose name holds a key of `moved_rows` goes to those rows instead.
        """
        tensors = self.state_dict()
        for name, old in earlier.state_dict().items():
            rows = next(
                (list(rows) for part, rows in moved_rows.items() if part in name), slice(len(old) if old.ndim else 0)
            )
            tensors[name][rows if old.ndim else ...] = old.to(tensors[name].device)

    def training_columns(self, processor: Any, rows: Sequence[Row]) -> Columns:
        """Inputs and labels, unpadded. Runs once over the training data."""
        return processor.encode_for_training(rows)

    def collate(self, regions: Regions, photo_index: np.ndarray, columns: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments of `forward`, from padded arrays. Any indices that it needs are built here."""
        return {**regions._asdict(), "photo_index": photo_index, **columns}

    def answer(
        self, processor: Any, regions: Regions, photo_index: np.ndarray, rows: Sequence[Row], top_k: int = 1
    ) -> list[list[Answer]]:
        """Each row's answers, best first and at least one. Scores are not yet calibrated."""
        raise NotImplementedError

    def diagnose(
        self, processor: Any, regions: Regions, photo_index: np.ndarray, rows: Sequence[Row]
    ) -> list[dict[str, float]]:
        """For each labelled row, 0 to 1 marks for the model's parts. `evaluate` reports their means."""
        return [{} for _ in rows]

    def with_facts(self, facts: str | Path | Iterable[tuple[str, str, str]]) -> Self:
        """A copy that also knows these facts, given as a file or as triplets."""
        raise InputError(f"facts can be added only to a kmnet model, and this one is {self.config.model_type}")

    def with_concepts(self, concepts: Mapping[str, Sequence[str]]) -> Self:
        """A copy that can also give these answers, with no training: `with_concepts({"color": ["teal"]})`."""
        raise InputError(f"concepts can be added only to a dag model, and this one is {self.config.model_type}")

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, *args: Any, **kwargs: Any) -> Any:
        kwargs.setdefault("key_mapping", RENAMED.get(cls.config_class.model_type))
        return super().from_pretrained(pretrained_model_name_or_path, *args, **kwargs)

    def save_pretrained(self, save_directory: str | Path, *, push_to_hub: bool = False, **kwargs: Any) -> None:
        if push_to_hub:  # the base class would publish it for all to see, and without its processor
            raise InputError('to upload a model, call its push_to_hub("USER/NAME")')
        folder = Path(save_directory)
        if is_writer := kwargs.get("is_main_process", True):  # any other process would find half-written files
            _WEIGHT_FILES.check(folder)
            folder.mkdir(parents=True, exist_ok=True)
            self.save_editable_files(folder)
        super().save_pretrained(save_directory, **kwargs | {"save_original_format": False})  # today's names
        for weights in folder.glob("model*.safetensors") if is_writer else ():
            copymode(folder / "config.json", weights)  # safetensors lets only the owner read its files

    def save_editable_files(self, folder: Path) -> None:
        """Writes whatever a person may read and edit beside the weights."""

    def push_to_hub(
        self, repo_id: str, *, private: bool | None = True, token: str | None = None, processor: Any = None
    ) -> str:
        """Uploads a complete checkpoint. The card, and by default the processor, are those it was loaded with."""
        source = self.name_or_path
        if processor is None and source:
            processor = AutoProcessor.from_pretrained(source, trust_remote_code=False, token=token)
        if processor is None or len(processor.tokenizer) != self.config.vocab_size:
            raise InputError("this model's own processor cannot be found, so give it to push_to_hub as processor=")
        with TemporaryDirectory() as folder:
            with quietly():
                self.save_pretrained(folder)
                processor.save_pretrained(folder)
            if card := source and cached_file(source, CARD, token=token, _raise_exceptions_for_missing_entries=False):
                copyfile(card, Path(folder, CARD))
            return push_model(folder, repo_id, private is not False, token)

    def calibrate(self, calibration: list[float] | None) -> None:
        """Keeps the slope and intercept that training fitted, or with None goes back to raw scores."""
        self.config.calibration = calibration

    def parts(self) -> dict[str, list[nn.Parameter]]:
        """What a stage of training may be limited to. `forward` is told any part but "all"."""
        return {"all": list(self.parameters())}

    def learning_rate_factor(self, parameter_name: str) -> float:
        return 1.0

    @classmethod
    def register_for_auto_class(cls, auto_class: Any = None) -> None:
        """Does nothing, like the config's."""

    @torch.no_grad()
    def _init_weights(self, module: nn.Module) -> None:
        if reset := getattr(module, "reset_parameters", None):
            reset()
